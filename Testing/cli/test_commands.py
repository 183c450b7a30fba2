import contextlib
import io
import json
import subprocess
import sys
from functools import partial

import pytest
import SimpleITK as sitk

from igrt.cli.main import main
from igrt.core.header import KVP, get_correction, get_header, set_header
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.deformations import read_deformation
from igrt.io.trajectory import read_trajectory
from igrt.io.transforms import write_transform
from igrt.io.volumes import read_volume, write_volume
from support.shapes import assert_same_image


def run_main(directory, *arguments):
    """Run ``igrt ARGUMENTS`` in ``directory``. Return its error message if it fails, and otherwise its output."""
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()),
        pytest.raises(SystemExit) as exit_info,
    ):
        patch.chdir(directory)
        patch.setattr("signal.signal", lambda *_: None)
        patch.setattr(sys, "argv", ["igrt", *map(str, arguments)])
        main()
    assert exit_info.value.code == 0 or isinstance(exit_info.value.code, str)
    return exit_info.value.code or output.getvalue()


def parse_dice(output):
    return {score["structure"]: score["dice"] for score in json.loads(output)}


@pytest.fixture(scope="class")
def directory(tmp_path_factory):
    """The working directory that the tests of one class share."""
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="class")
def run_igrt(directory):
    return partial(run_main, directory)


@pytest.fixture(scope="class")
def registration_output(run_igrt, patient):
    """Convert, register and propagate a DICOM export, and return the output of ``igrt register``."""
    assert run_igrt("convert", patient, "converted", "--device", "cpu") == ""
    output = run_igrt("register", "converted", patient, "reg.dcm", "--json")
    assert run_igrt("propagate", "converted", patient, patient, "today.dcm", "--transform", "reg.dcm") == ""
    return output


@pytest.mark.usefixtures("registration_output")
class TestDicomWorkflow:
    @pytest.fixture
    def run_compare(self, run_igrt, patient):
        return partial(run_igrt, "compare", patient / "RS.dcm", "today.dcm", "--image", "converted")

    def test_convert_matches_python_api(self, directory, converted):
        assert_same_image(read_volume(directory / "converted"), converted)

    def test_register_finds_simulated_shift(self, registration_output):
        assert json.loads(registration_output)["shift_mm"] == pytest.approx([4, -3, 6], abs=0.3)

    def test_compare_requires_transform_between_frames(self, run_compare):
        assert "Give a transform" in run_compare()

    def test_compare_gives_dice_of_simulated_shrinkage(self, run_compare):
        dice = parse_dice(run_compare("--transform", "reg.dcm", "--json"))
        assert dice == pytest.approx({"Parotid_L": 0.81, "Parotid_R": 0.81}, abs=0.03)

    def test_compare_table_shows_origin(self, run_compare):
        assert "propagated" in run_compare("--transform", "reg.dcm", "--csv", "dice.csv")

    def test_contours_are_unchanged_by_format_conversion(self, run_igrt):
        assert run_igrt("contours", "today.dcm", "today.seg.dcm", "--image", "converted") == ""
        assert run_igrt("contours", "today.seg.dcm", "today.seg.nrrd", "--image", "converted") == ""
        dice = parse_dice(run_igrt("compare", "today.dcm", "today.seg.nrrd", "--json"))
        assert dice == {"Parotid_L": 1, "Parotid_R": 1}


@pytest.fixture(scope="class")
def demo_output(run_igrt):
    return run_igrt("demo", "d")


@pytest.mark.usefixtures("demo_output")
class TestDemo:
    def test_demo_prints_scores(self, demo_output):
        assert "Parotid_L" in demo_output

    def test_report_is_self_contained(self, directory):
        page = (directory / "d/report.html").read_text(encoding="utf-8")
        assert page.count("data:image/png") == 2
        assert "http" not in page

    def test_demo_rejects_existing_directory(self, run_igrt):
        assert "already exists" in run_igrt("demo", "d")

    def test_compare_reads_demo_files(self, run_igrt):
        output = run_igrt("compare", "d/true_contours.seg.nrrd", "d/propagated_contours.seg.nrrd", "--json")
        assert min(parse_dice(output).values()) > 0.9

    def test_quality_reads_demo_files(self, run_igrt, directory):
        options = ("--reference", "d/planning_ct.nrrd", "--transform", "d/registration.tfm", "--report", "q.html")
        metrics = json.loads(run_igrt("quality", "d/mvct.nrrd", "d/converted.nrrd", *options, "--json"))
        assert metrics["converted"]["mae_hu"] < metrics["mvct"]["mae_hu"]
        assert (directory / "q.html").read_text(encoding="utf-8").count("data:image/png") == 3


@pytest.fixture(scope="class")
def conversion_files(run_igrt, directory, day):
    write_volume(set_header(day.planning[:, :, 30:34], {KVP: "120"}), directory / "kv.nrrd")
    assert run_igrt("simulate", "mvct", "kv.nrrd", "mv.nii.gz", "--matrix", 320) == ""
    assert run_igrt("convert", "mv.nii.gz", "converted.nrrd") == ""


@pytest.mark.usefixtures("conversion_files")
class TestConvert:
    def test_kvct_is_rejected_with_force_hint(self, run_igrt):
        assert "pass --force" in run_igrt("convert", "kv.nrrd", "new.nrrd")

    def test_converted_image_is_rejected(self, run_igrt):
        assert "already converted" in run_igrt("convert", "converted.nrrd", "new.nrrd")

    def test_existing_output_is_replaced_only_with_overwrite(self, run_igrt):
        assert "already exists" in run_igrt("convert", "kv.nrrd", "converted.nrrd", "--force")
        assert run_igrt("convert", "kv.nrrd", "converted.nrrd", "--force", "--overwrite") == ""


@pytest.fixture(scope="class")
def mismatched_scans(directory, day):
    write_volume(day.mvct[:, :, 18:], directory / "mv.nrrd")
    write_volume(day.planning[:, :, :20], directory / "neck.nrrd")
    write_contours(day.planning_contours, directory / "plan.seg.nrrd")


@pytest.mark.usefixtures("mismatched_scans")
class TestFailedRegistration:
    def test_register_writes_nothing(self, run_igrt, directory):
        assert "registration is poor" in run_igrt("register", "mv.nrrd", "neck.nrrd", "a.tfm")
        assert not list(directory.glob("a.*"))

    def test_propagate_writes_nothing(self, run_igrt, directory):
        assert "registration is poor" in run_igrt("propagate", "mv.nrrd", "neck.nrrd", "plan.seg.nrrd", "a.seg.nrrd")
        assert not list(directory.glob("a.*"))


@pytest.fixture(scope="class")
def run_propagate(run_igrt, directory, day):
    mvct = sitk.BinShrink(day.mvct, (2, 2, 1))
    planning = sitk.BinShrink(day.planning, (2, 2, 1))
    write_volume(mvct, directory / "mv.nrrd")
    write_volume(planning, directory / "plan.nrrd")
    write_contours(day.planning_contours, directory / "plan.seg.nrrd")
    write_transform(day.transform, directory / "rigid.tfm", scans=(mvct, planning))
    return partial(run_igrt, "propagate", "mv.nrrd", "plan.nrrd", "plan.seg.nrrd", "--transform", "rigid.tfm")


class TestPropagateDeformation:
    def test_deformation_maps_propagated_contours_to_plan(self, run_propagate, directory, day):
        assert run_propagate("today.seg.nrrd", "--deformation", "deformation.h5") == ""
        transform = read_deformation(directory / "deformation.h5").to_transform()
        propagated = read_contours(directory / "today.seg.nrrd").structures
        for daily, planned in zip(propagated, day.planning_contours.structures, strict=True):
            assert transform.TransformPoint(daily.centroid.tolist()) == pytest.approx(planned.centroid, abs=1)

    @pytest.mark.parametrize(("options", "cause"), [(["new.h5", "--rigid"], "no deformation"), (["new.tfm"], ".h5")])
    def test_invalid_deformation_option_writes_nothing(self, run_propagate, directory, options, cause):
        assert cause in run_propagate("new.seg.nrrd", "--deformation", *options)
        assert not list(directory.glob("new.*"))


def test_contour_modules_do_not_import_torch():
    modules = "igrt.cli.main, igrt.contours.propagation, igrt.contours.registration, igrt.contours.comparison"
    script = f"import sys, {modules}, igrt.worker.server; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.fixture(scope="class")
def run_interpolate(run_igrt):
    """Simulate 24 projections, interpolate them to ``output.nrrd``, and return a runner for the same scan."""
    assert run_igrt("simulate", "cbct", "s", "--views", 24, "--size", 48, 36, "--motion", 3, "--half-fan") == ""
    run = partial(run_igrt, "interpolate", "s/cbct_projections.mha", "--geometry", "s/cbct_geometry.xml")
    assert run("output.nrrd") == ""
    return run


@pytest.mark.usefixtures("run_interpolate")
class TestInterpolate:
    def test_output_has_twice_as_many_projections(self, directory):
        assert read_volume(directory / "output.nrrd").GetSize() == (48, 36, 48)
        assert len(read_trajectory(directory / "output.xml")) == 48

    def test_geometry_of_another_stack_is_rejected(self, run_igrt):
        message = run_igrt("interpolate", "output.nrrd", "b.mha", "--geometry", "s/cbct_geometry.xml")
        assert "48 projections, but the geometry lists 24" in message

    def test_input_geometry_is_never_replaced(self, run_interpolate):
        assert "would replace" in run_interpolate("s/cbct_geometry.mha", "--overwrite")

    def test_evaluation_reports_every_method(self, run_interpolate, directory):
        scores = json.loads(run_interpolate("e.html", "--evaluate", 2, "--json"))
        assert [score["method"] for score in scores] == ["linear", "spline", "registration", "learned"]
        assert "Over linear" in (directory / "e.html").read_text(encoding="utf-8")


def test_convert_records_plan_calibration_in_dicom(day, tmp_path):
    drifted = sitk.Maximum(day.mvct[96:416, 96:416, 8:18] - 60, -1024)
    write_volume(drifted, tmp_path / "mvct.nrrd")
    write_volume(day.planning, tmp_path / "plan.nrrd")
    run_main(tmp_path, "convert", "mvct.nrrd", "converted", "--planning-ct", "plan.nrrd")
    correction = get_correction(get_header(read_volume(tmp_path / "converted")))
    assert (correction.source, correction.offset_hu) == ("planning CT", pytest.approx(-60, abs=4))
