import SimpleITK as sitk

from igrt.core.header import FRAME, get_header, set_header


def test_clearing_the_header_of_a_copy_keeps_the_original():
    image = set_header(sitk.Image([2, 2, 2], sitk.sitkInt16), {FRAME: "1.2.3"})
    assert get_header(set_header(sitk.Image(image), {})) == {}
    assert get_header(image) == {FRAME: "1.2.3"}
