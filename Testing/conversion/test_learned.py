import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given, settings

from igrt.conversion import learned
from igrt.conversion.methods import choose_method
from igrt.conversion.metrics import compute_body_mask, compute_soft_tissue_mask
from igrt.conversion.streaming import convert, stream_conversion
from igrt.core.geometry import create_image_like, is_same_grid
from igrt.core.header import MODEL, MODEL_SHA256, get_header
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.errors import Cancelled
from igrt.io.volumes import read_volume
from igrt.models import registry
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner
from support.shapes import ORIENTATIONS, assert_same_image, get_array

SMALL_SCANNER = Scanner(matrix=288, noise_hu=41)  # about 30 HU over a 20 cm cylinder


def measure_errors(image, truth):
    """Return the MAE in the body and the RMSE in soft tissue."""
    truth = get_array(truth)
    error = get_array(image).astype(float) - truth
    return np.array(
        [np.abs(error[compute_body_mask(truth)]).mean(), np.sqrt((error[compute_soft_tissue_mask(truth)] ** 2).mean())]
    )


def create_disc_mask(image, x, y, radius):
    grid_x, grid_y, _ = get_coordinates(image)
    return np.hypot(grid_x - x, grid_y - y)[0] < radius


def test_conversion_keeps_grid(day, converted):
    assert is_same_grid(converted, day.mvct)


def test_conversion_keeps_air(converted):
    assert np.abs(get_array(converted)[:, create_disc_mask(converted, 150, 0, 30)] - AIR_HU).max() <= 5


def test_conversion_restores_dense_bone(day, converted):
    hu, truth = get_array(converted), get_array(day.kv_truth)
    assert hu[truth > 1500].mean() == pytest.approx(truth[truth > 1500].mean(), rel=0.05)


def test_converted_header_names_model(converted, generator):
    header = get_header(converted)
    assert (header[MODEL], header[MODEL_SHA256]) == (generator.name, generator.sha256)


def test_generator_outperforms_baseline_on_held_out_ct(data, generator):
    for path in (data / "kvct/test").iterdir():
        scan = simulate_mvct(read_volume(path), slices=8)
        learned_image, baseline = (
            convert(scan.mvct, method) for method in (generator, choose_method("nlm-hm", match=scan.truth))
        )
        assert (measure_errors(learned_image, scan.truth) < measure_errors(baseline, scan.truth)).all()


@pytest.mark.parametrize(
    ("pixel_mm", "slice_mm", "matrix"), [(0.35, 2, 701), (0.98, 1, 255), (1.5, 6, 170), (2.5, 3, 99)]
)
def test_conversion_reduces_error_at_any_voxel_size(day, generator, pixel_mm, slice_mm, matrix):
    scan = simulate_mvct(day.planning, Scanner(pixel_mm, matrix, slice_mm=slice_mm), slices=3)
    assert (
        measure_errors(convert(scan.mvct, generator), scan.truth) < 0.75 * measure_errors(scan.mvct, scan.truth)
    ).all()


@settings(max_examples=12)
@given(ORIENTATIONS)
def test_conversion_does_not_depend_on_storage_order(day, generator, orientation):
    crop = day.mvct[150:300, 140:261, 10:15]
    assert_same_image(convert(sitk.DICOMOrient(crop, orientation), generator), convert(crop, generator))


def test_conversion_reduces_error_of_single_slice(day, generator):
    single_slice, truth = day.mvct[:, :, 12:13], day.kv_truth[:, :, 12:13]
    assert (measure_errors(convert(single_slice, generator), truth) < 0.6 * measure_errors(single_slice, truth)).all()


def test_skipping_air_leaves_no_seam(day, generator, monkeypatch):
    crop = day.mvct[:, :, 10:14]
    boxed = get_array(convert(crop, generator))
    monkeypatch.setattr(learned, "find_occupied_boxes", lambda *_: [(slice(None), slice(None))])
    unboxed = get_array(convert(crop, generator))
    change = np.abs(boxed - unboxed)
    assert change[unboxed > BODY_THRESHOLD_HU].mean() < 0.5
    assert change[compute_body_mask(unboxed) & (np.abs(unboxed) < 150)].max() <= 10


class TestCylinderWithFatSphere:
    @pytest.fixture(scope="class")
    @staticmethod
    def scan():
        return simulate_mvct(create_cylinder_phantom(200, 45, 27, [Sphere((60, 0, 0), 6, -100)]), SMALL_SCANNER)

    @pytest.fixture(scope="class")
    @staticmethod
    def hu(scan, generator):
        return get_array(convert(scan.mvct, generator))

    @pytest.fixture
    def background(self, scan, hu):
        return hu[:, create_disc_mask(scan.mvct, 0, 0, 95) & ~create_disc_mask(scan.mvct, 60, 0, 10)]

    def test_background_stays_uniform(self, background):
        assert abs(background.mean() - 45) < 10
        assert background.std() <= 5
        assert np.abs(background - 45).max() < 40

    def test_sphere_keeps_contrast(self, scan, hu, background):
        core = create_disc_mask(scan.mvct, 60, 0, 1.5)
        true_contrast = get_array(scan.truth)[4][core].mean() - 45
        assert (hu[4][core].mean() - background.mean()) / true_contrast >= 0.7


def test_single_metal_voxel_maps_monotonically(day, generator):
    crop = day.mvct[:, :, 10:15]
    values = [1500, 1700, 1900, 2500, 3071, 6000, 12000, 30000]
    voxels = get_array(crop)
    columns = np.arange(8) * 12 + 214
    voxels[2, 310, columns] = values
    metal = get_array(convert(create_image_like(voxels, crop), generator))[2, 310, columns]
    assert (np.diff(metal) > 0).all()
    assert (metal >= values).all()


def test_wire_far_from_body_is_kept(day, generator):
    crop = day.mvct[:, :, 10:13]
    voxels = get_array(crop)
    voxels[:, 256, 40] = 2000
    assert get_array(convert(create_image_like(voxels, crop), generator))[1, 256, 40] >= 2000


def test_stream_starts_at_first_point(day, generator):
    stack = generator.prepare_stack(day.mvct)
    index, _ = next(stream_conversion(day.mvct, generator, stack, day.mvct.TransformIndexToPhysicalPoint((0, 0, 21))))
    assert 21 in range(30)[index[0]]


def test_stream_can_be_cancelled_between_batches(day, generator):
    def cancel_second_batch(fraction, step):
        if fraction > 0:
            raise Cancelled

    crop = day.mvct[200:264, 200:264, :]
    batches = stream_conversion(crop, generator, generator.prepare_stack(crop), progress=cancel_second_batch)
    next(batches)
    with pytest.raises(Cancelled):
        next(batches)


def test_batch_size_shrinks_when_out_of_memory(day, generator, monkeypatch):
    method = choose_method(device="cpu")
    crop = day.mvct[200:300, 200:300, :6]
    run_network = method._run_network

    def run_with_limited_memory(windows, binning):
        if len(windows) > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run_network(windows, binning)

    monkeypatch.setattr(method, "_run_network", run_with_limited_memory)
    assert np.abs(get_array(convert(crop, method)) - get_array(convert(crop, generator))).mean() < 0.5
    assert method.batch == 1


@pytest.mark.parametrize(("device", "precision"), [("cpu", torch.bfloat16), ("cpu", torch.half), ("cuda", torch.half)])
def test_half_precision_is_within_1_hu_of_single(day, monkeypatch, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")

    def convert_with_precision(device, precision):
        monkeypatch.setattr(registry, "choose_precision", lambda _: precision)
        return get_array(convert(day.mvct[128:384, 96:384, 10:12], choose_method(device=device)))

    single_precision = convert_with_precision("cpu", torch.float32)
    assert (
        np.abs(convert_with_precision(device, precision) - single_precision)[
            single_precision > BODY_THRESHOLD_HU
        ].mean()
        < 1
    )
