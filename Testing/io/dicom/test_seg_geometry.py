import numpy as np
import pytest
from pydicom.uid import SegmentationStorage

from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from support.dicom import create_dataset, format_decimals, save_object


def read_segment(tmp_path, positions_mm, width=10, shifts_mm=None, **measures):
    """Read a SEG of 1 mm pixels whose frames each contain a square of ``width`` pixels."""
    frames = np.zeros((len(positions_mm), 16, 16), bool)
    frames[:, :width, :width] = True
    per_frame_groups = [
        create_dataset(PlanePositionSequence=[create_dataset(ImagePositionPatient=format_decimals((0, y, z)))])
        for y, z in zip(shifts_mm or [0] * len(frames), positions_mm, strict=True)
    ]
    shared_groups = create_dataset(
        PixelMeasuresSequence=[create_dataset(PixelSpacing=[1, 1], **measures)],
        PlaneOrientationSequence=[create_dataset(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        SegmentIdentificationSequence=[create_dataset(ReferencedSegmentNumber=1)],
    )
    path = save_object(
        tmp_path / "seg.dcm",
        SegmentationStorage,
        Modality="SEG",
        SegmentationType="BINARY",
        SegmentSequence=[create_dataset(SegmentNumber=1, SegmentLabel="a")],
        SharedFunctionalGroupsSequence=[shared_groups],
        PerFrameFunctionalGroupsSequence=per_frame_groups,
        NumberOfFrames=len(frames),
        Rows=16,
        Columns=16,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        PixelRepresentation=0,
        PixelData=np.packbits(frames, bitorder="little").tobytes(),
    )
    return read_contours(path).structures[0]


@pytest.mark.parametrize(
    "measures",
    [
        {},
        *({"SliceThickness": mm} for mm in (None, 0, 1, 1.5, 2, 3, 6)),
        *({"SpacingBetweenSlices": mm, "SliceThickness": 3} for mm in (None, 0, -3, 1, 2, 6)),
    ],
    ids=str,
)
def test_frame_positions_determine_spacing(tmp_path, measures):
    segment = read_segment(tmp_path, (9, 0, 3, 6, 18, 21), **measures)
    assert (segment.volume_cc, segment.centroid[2]) == pytest.approx((1.8, 9.5))


def test_two_frames_determine_spacing(tmp_path):
    assert read_segment(tmp_path, (0, 3), SliceThickness=1.5).volume_cc == pytest.approx(0.6)


@pytest.mark.parametrize(("positions_mm", "expected_cc"), [((0, 3, 6, 9, 15, 21), 2.55), ((0, 2, 4, 9, 14), 1.75)])
def test_uneven_frames_keep_volume(tmp_path, positions_mm, expected_cc):
    assert read_segment(tmp_path, positions_mm, SliceThickness=3).volume_cc == pytest.approx(expected_cc)


@pytest.mark.parametrize("keyword", ["SliceThickness", "SpacingBetweenSlices"])
def test_markers_are_one_slice_thick(tmp_path, keyword):
    assert read_segment(tmp_path, (0, 9, 18), width=4, **{keyword: 3}).volume_cc == pytest.approx(3 * 0.048)


def test_shifted_frames_keep_position(tmp_path):
    segment = read_segment(tmp_path, (0, 3, 6), shifts_mm=(0, -2, -7))
    assert segment.centroid == pytest.approx((4.5, 1.5, 3))


def test_single_frame_of_unknown_thickness_is_rejected(tmp_path):
    with pytest.raises(IgrtError, match="no known thickness"):
        read_segment(tmp_path, (0,))
