from dataclasses import replace

import numpy as np
import pytest
import torch

from igrt.cli.main import app
from igrt.conebeam.reconstruction.accuracy import compute_rmse, find_scored_regions
from igrt.core.projections import Detector, Projections
from igrt.errors import IgrtError
from igrt.io.projection_files import read_projections
from igrt.io.volumes import read_volume
from igrt.models.file import BUNDLED_GENERATOR
from igrt.simulation.cbct import write_scan
from support.shapes import get_array

PHASE_COUNT = 6
INHALE_INDEX = 0
EXHALE_INDEX = 3


@pytest.fixture(scope="module")
def breathing(reconstruction):
    return reconstruction.breathing()


@pytest.fixture(scope="module")
def bins(breathing):
    return breathing.bins(PHASE_COUNT)


@pytest.fixture(scope="module")
def output_directory(breathing_scan, tmp_path_factory):
    """The output of ``igrt reconstruct`` with the learned method."""
    directory = tmp_path_factory.mktemp("phases")
    write_scan(breathing_scan, directory / "scan")
    paths = [str(directory / name) for name in ("scan/cbct_projections.mha", "scan/cbct_geometry.xml", "output")]
    options = ["--phases", str(PHASE_COUNT), "--size", "56", "42", "36", "--spacing", "6", "--filled"]
    app(["reconstruct", *paths, *options], standalone_mode=False)
    return directory / "output"


@pytest.fixture(scope="module")
def rmse_tables(breathing_scan, create_reconstruction, reconstruction, breathing, bins, output_directory):
    """The RMSE by method, for each scored region at end-inhale and at end-exhale."""
    indices = (INHALE_INDEX, EXHALE_INDEX)
    truths = [
        get_array(create_reconstruction(breathing_scan, breathing_scan.held(index, PHASE_COUNT)).average())
        for index in indices
    ]
    volumes = {
        method: list(reconstruction.phases(breathing, [bins[index] for index in indices], method))
        for method in ("binned", "linear", "mckinnon-bates", "residual")
    }
    volumes["learned"] = [read_volume(output_directory / f"phase_{index:02}.nrrd") for index in indices]
    return [
        {method: compute_rmse(get_array(images[position]), truth, region) for method, images in volumes.items()}
        for region in find_scored_regions(*truths, reconstruction.field_mask).values()
        for position, truth in enumerate(truths)
    ]


def test_baseline_methods_rank_as_expected(rmse_tables):
    for rmse in rmse_tables:
        assert rmse["residual"] < rmse["linear"] < rmse["binned"]
        assert rmse["mckinnon-bates"] < rmse["binned"]


def test_learned_method_outperforms_baselines(rmse_tables):
    for rmse in rmse_tables:
        assert rmse["learned"] < min(0.6 * rmse["mckinnon-bates"], 0.85 * rmse["residual"])


def test_filled_stack_keeps_measured_projections(breathing_scan, bins, output_directory):
    filled = read_projections(output_directory / "filled_00.mha")
    for index in bins[INHALE_INDEX].tolist():
        np.testing.assert_array_equal(filled.view(index), breathing_scan.projections.view(index))


def test_filled_stack_compensates_motion(breathing_scan, bins, output_directory):
    breath_hold = breathing_scan.held(INHALE_INDEX, PHASE_COUNT)
    expected = {index: breath_hold.view(index) for index in bins[EXHALE_INDEX].tolist()}
    filled_error, measured_error = (
        np.std([stack.view(index) - view for index, view in expected.items()])
        for stack in (read_projections(output_directory / "filled_00.mha"), breathing_scan.projections)
    )
    assert filled_error < measured_error / 3


def test_report_includes_breathing(output_directory):
    assert "Breathing" in (output_directory / "report.html").read_text(encoding="utf-8")


def test_phases_rejects_export_without_filling(reconstruction, breathing, bins):
    with pytest.raises(IgrtError, match="fills no projections"):
        next(reconstruction.phases(breathing, bins, "binned", export=print))


def test_phases_rejects_unknown_method(reconstruction, breathing, bins):
    with pytest.raises(IgrtError, match=r"method must be one of .*got 'spline'"):
        next(reconstruction.phases(breathing, bins, "spline"))


def test_phases_reads_model_from_string_path(reconstruction, breathing, bins):
    with pytest.raises(IgrtError, match="not a projection interpolator"):
        next(reconstruction.phases(breathing, bins, model=str(BUNDLED_GENERATOR)))


class TestRotatedDetector:
    @pytest.fixture(scope="class")
    @staticmethod
    def rotated_scan(breathing_scan):
        stack = breathing_scan.projections
        detector = Detector.create_centred(stack.detector.size[::-1], stack.detector.pixel_mm)
        return replace(
            breathing_scan,
            projections=Projections(stack.count, detector, lambda index: np.rot90(stack.view(index)).copy()),
            trajectory=replace(breathing_scan.trajectory, in_plane_degrees=np.full(stack.count, 90.0)),
        )

    @pytest.fixture(scope="class")
    @staticmethod
    def rotated(create_reconstruction, rotated_scan):
        return create_reconstruction(rotated_scan)

    def test_breathing_matches_upright_detector(self, rotated, breathing):
        np.testing.assert_allclose(rotated.breathing().depth, breathing.depth, atol=0.01)

    def test_phase_matches_upright_detector(self, rotated, reconstruction, breathing, bins):
        actual, expected = (next(each.phases(breathing, bins, "binned")) for each in (rotated, reconstruction))
        assert np.abs(get_array(actual) - get_array(expected)).max() <= 2

    def test_filled_stack_is_on_physical_detector(self, rotated, rotated_scan, breathing, bins):
        exported = {}
        next(rotated.phases(breathing, bins, "linear", export=exported.__setitem__))
        index = int(bins[0][0])
        np.testing.assert_allclose(exported[0].view(index), rotated_scan.projections.view(index), atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
class TestGpu:
    @pytest.fixture
    def reconstructions(self, breathing_scan, create_reconstruction):
        return [create_reconstruction(breathing_scan, device=device) for device in ("cpu", "cuda")]

    def test_average_matches_cpu(self, reconstructions):
        cpu, gpu = (get_array(reconstruction.average()) for reconstruction in reconstructions)
        assert np.abs(gpu - cpu).max() <= 2

    def test_phases_match_cpu(self, reconstructions):
        breathing = reconstructions[0].breathing()
        bins = breathing.bins(4)[:1]
        cpu, gpu = (get_array(next(reconstruction.phases(breathing, bins))) for reconstruction in reconstructions)
        assert (gpu - cpu).std() < 5
