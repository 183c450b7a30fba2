from hypothesis import given
from hypothesis import strategies as st

from igrt.core.origin import Origin, format_origin, get_model_name, is_automatic, is_known_origin, mark_edited


@given(st.sampled_from([Origin.SEGMENTED, Origin.COMBINED]), st.text())
def test_any_model_name_gives_valid_origin(kind, name):
    origin = format_origin(kind, name)
    edited = mark_edited(origin)
    assert is_automatic(origin) and not is_automatic(edited)
    assert is_known_origin(edited) and get_model_name(edited) == get_model_name(origin) is not None
    assert len(edited) <= 64 and edited.isascii() and "|" not in edited


def test_drawn_contour_is_not_marked_edited():
    assert mark_edited(Origin.DRAWN) == Origin.DRAWN
