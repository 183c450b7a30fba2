"""Training a site's generator from end to end, with each preset."""

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.conversion.learned import LearnedConverter
from igrt.conversion.metrics import compute_soft_tissue_mask
from igrt.conversion.streaming import convert
from igrt.core.hounsfield import AIR_HU
from igrt.errors import Cancelled, IgrtError
from igrt.io.density_tables import read_density_table
from igrt.io.volumes import read_volume, write_volume
from igrt.models.file import read_model
from igrt.models.hallucination_checks import CheckResult
from igrt.report.site_training import Request, train_generator
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import create_cylinder_phantom
from igrt.simulation.scanner import Scanner
from igrt.training.checkpoints import Checkpoint
from igrt.training.hallucination_checks import PhantomSuite
from igrt.training.recipes import adaptation
from support.commands import run_command
from support.shapes import get_array


def compute_soft_tissue_rmse(scan, model):
    """Measure the model alone, without the calibration of each scan."""
    truth = get_array(scan.truth)
    errors = get_array(convert(scan.mvct, LearnedConverter(model, calibrate=False))) - truth
    return np.sqrt(np.mean(errors[compute_soft_tissue_mask(truth)] ** 2.0))


def train_with_interruption(request, model_path):
    """Cancel training at 90%, then resume it. Return the step of the checkpoint from which it resumed."""

    def cancel_run(completion, message):
        if completion > 0.9:
            raise Cancelled

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(Checkpoint.__init__, "__defaults__", (0, None))  # interval_s = 0
        patch.setattr("igrt.report.site_training.write_generator_report", lambda *_: None)
        train_generator(request, model_path, progress=cancel_run)
    checkpoint_step = read_model(model_path.with_suffix(".checkpoint")).training["steps"]
    train_generator(request, model_path)
    return checkpoint_step


@pytest.fixture(scope="module")
def adapted_path(site_directories, tmp_path_factory):
    """A model adapted with such a high learning rate that the trained weights fail the hallucination checks."""
    path = tmp_path_factory.mktemp("adapted") / "model.safetensors"
    mvct_directory, kvct_directory = site_directories
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adaptation, "_LEARNING_RATE", 0.01)
        patch.setattr(adaptation, "_MIN_LOSS_REDUCTION", -np.inf)
        patch.setattr(adaptation, "_UPDATE_RATIOS", [1])
        run_command(f"train generator --mvct '{mvct_directory}' --kvct '{kvct_directory}' '{path}' --steps 2")
    return path


def test_adaptation_halves_soft_tissue_error(adapted_path, day, site_scanner):
    scan = simulate_mvct(day.planning, site_scanner, 9, slices=5)
    assert compute_soft_tissue_rmse(scan, read_model(adapted_path)) < 0.5 * compute_soft_tissue_rmse(scan, read_model())


def test_adaptation_discards_weights_that_fail_checks(adapted_path):
    np.testing.assert_equal(read_model(adapted_path).weights, read_model().weights)
    assert "FAILED" not in adapted_path.with_suffix(".md").read_text(encoding="utf-8")


def test_adaptation_writes_documented_files(adapted_path):
    assert sorted(path.suffix for path in adapted_path.parent.iterdir()) == [".html", ".md", ".safetensors"]


def test_model_card_contains_model_digest(adapted_path):
    assert read_model(adapted_path).sha256 in adapted_path.with_suffix(".md").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", [".md", ".safetensors"])
def test_adaptation_output_omits_patient_names(suffix, adapted_path):
    content = adapted_path.with_suffix(suffix).read_bytes()
    assert b"Smith" not in content
    assert b"Jones" not in content


def test_adaptation_resumes_exactly(site_directories, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "_MIN_LOSS_REDUCTION", -np.inf)
    monkeypatch.setattr(adaptation, "_VALIDATION_INTERVAL", 5)
    monkeypatch.setattr(PhantomSuite, "__init__", lambda *_: None)
    monkeypatch.setattr(PhantomSuite, "run_checks", lambda *_: [CheckResult("None", 0, 1)])
    monkeypatch.setattr("igrt.report.site_training.write_generator_report", lambda *_: None)
    request = Request(*site_directories, steps=12)
    train_generator(request, tmp_path / "expected.safetensors")
    expected = read_model(tmp_path / "expected.safetensors").weights
    assert not all(np.array_equal(expected[key], weights) for key, weights in read_model().weights.items())

    assert train_with_interruption(request, tmp_path / "resumed.safetensors") == 10
    np.testing.assert_equal(read_model(tmp_path / "resumed.safetensors").weights, expected)


@pytest.fixture
def density_tables(tmp_path):
    """The MVCT table and the kVCT table. The MVCT reads water as 60 HU."""
    (tmp_path / "kv.csv").write_text("HU,Density\n-1000,0\n-100,0.93\n0,1\n50,1.05\n1000,1.6\n")
    (tmp_path / "mv.csv").write_text(
        "MVCT\n\nInsert;Mass density (g/cm³);CT number\nBone;1,6;660\nAir;0;-1000\nWater;1;60\n"
    )
    return tmp_path / "mv.csv", tmp_path / "kv.csv"


def test_density_tables_calibrate_without_training(density_tables, tmp_path):
    mvct_table, kvct_table = density_tables
    path = tmp_path / "model.safetensors"
    run_command(f"train generator '{path}' --mvct-table '{mvct_table}' --kvct-table '{kvct_table}'")
    water = simulate_mvct(create_cylinder_phantom(150, 0), Scanner(matrix=256, offset_hu=37), slices=3)  # 60 HU
    assert compute_soft_tissue_rmse(water, read_model(path)) < 5
    assert compute_soft_tissue_rmse(water, read_model()) > 30


def test_train_generator_rejects_swapped_density_tables(density_tables, tmp_path):
    mvct_table, kvct_table = density_tables
    with pytest.raises(IgrtError, match="swapped"):
        train_generator(Request(mvct_table=kvct_table, kvct_table=mvct_table), tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("text", "message"), [("0,0\n1000,1\n1600,1.6", "columns"), ("HU;Density\n-1.000;0\n0;1\n600;1,6", "Air is -1000")]
)
def test_read_density_table_rejects_ambiguous_table(text, message, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(IgrtError, match=message):
        read_density_table(tmp_path / "table.csv")


@pytest.fixture(scope="module")
def cyclegan_request(site_directories):
    return Request(*site_directories, preset="cyclegan", steps=70, width=2, crop=(32, 32))


@pytest.fixture(scope="module")
def cyclegan_run(cyclegan_request, tmp_path_factory):
    """The model's path and the notes."""
    path = tmp_path_factory.mktemp("cyclegan") / "model.safetensors"
    return path, train_generator(cyclegan_request, path)


@pytest.fixture(scope="module")
def cyclegan_hu(cyclegan_run, day, tmp_path_factory):
    """Slices 10 and 11 of the MVCT, stored in RAS orientation and converted by the CycleGAN."""
    model_path, _ = cyclegan_run
    directory = tmp_path_factory.mktemp("converted")
    write_volume(sitk.DICOMOrient(day.mvct[:, :, 10:12], "RAS"), directory / "mvct.nrrd")
    run_command(f"convert '{directory}/mvct.nrrd' '{directory}/converted.nrrd' --model '{model_path}' --force")
    return get_array(sitk.DICOMOrient(read_volume(directory / "converted.nrrd"), "LPS"))


def test_undertrained_cyclegan_reports_failed_checks(cyclegan_run):
    _, notes = cyclegan_run
    assert "FAILS" in " ".join(notes)


def test_cyclegan_resumes_exactly(cyclegan_request, cyclegan_run, tmp_path):
    expected_path, _ = cyclegan_run
    assert train_with_interruption(cyclegan_request, tmp_path / "resumed.safetensors") == 60  # the image pool is full
    np.testing.assert_equal(read_model(tmp_path / "resumed.safetensors").weights, read_model(expected_path).weights)


def test_cyclegan_conversion_preserves_air(cyclegan_hu):
    assert (cyclegan_hu[:, :60] == AIR_HU).all()


def test_cyclegan_conversion_preserves_bone(cyclegan_hu, day):
    truth = get_array(day.kv_truth)[10:12]
    assert cyclegan_hu[truth > 1000].mean() == pytest.approx(truth[truth > 1000].mean(), rel=0.12)
