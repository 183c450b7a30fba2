from contextlib import closing
from pathlib import Path

import pytest

from igrt.errors import IgrtError
from igrt.io.volumes import write_volume
from igrt.worker.client import Worker
from igrt.worker.jobs.loading import LoadScan, SimulateDemoPatient
from support.shapes import assert_same_image, create_small_ct
from support.waiting import wait_until

TIMEOUT_S = 120
FAILING_JOB = LoadScan(path=Path("missing.nrrd"), role="MVCT")


@pytest.fixture(scope="module")
def worker():
    with closing(Worker()) as worker:
        yield worker


@pytest.fixture(scope="module")
def load_job(tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "a.nrrd"
    write_volume(create_small_ct(), path)
    return LoadScan(path=path, role="MVCT")


def run_job(worker, job):
    """Return the last message of ``job``."""
    worker.start_job(job)
    return worker.poll(TIMEOUT_S)[-1]


def get_startup_error(simpleitk_source, directory, monkeypatch):
    """Return the error of a worker whose SimpleITK is replaced by ``simpleitk_source``."""
    (directory / "SimpleITK.py").write_text(simpleitk_source)
    monkeypatch.setenv("PYTHONPATH", str(directory))
    with closing(Worker()) as worker:
        return run_job(worker, SimulateDemoPatient())["error"]


def test_worker_reports_job_error(worker):
    assert "does not exist" in run_job(worker, FAILING_JOB)["error"]


def test_worker_reuses_process_after_error(worker, load_job):
    run_job(worker, FAILING_JOB)
    process = worker.process
    assert_same_image(run_job(worker, load_job)["result"].image, create_small_ct())
    assert worker.process is process


def test_worker_reuses_process_after_cancellation(worker, load_job):
    worker.start_job(FAILING_JOB)
    process = worker.process
    worker.cancel_job()
    assert_same_image(run_job(worker, load_job)["result"].image, create_small_ct())
    assert worker.process is process


def test_poll_receives_until_job_ends(worker, load_job):
    """Slicer holds the GIL between polls, so a poll that returned at the first message would stall the pipe."""
    worker.start_job(load_job)
    first, *_, last = worker.poll(TIMEOUT_S)
    assert "progress" in first
    assert "result" in last


def test_worker_recovers_from_killed_process(worker):
    worker.start_job(SimulateDemoPatient())
    worker.process.kill()
    assert "stopped unexpectedly" in worker.poll(TIMEOUT_S)[-1]["error"]
    assert "does not exist" in run_job(worker, FAILING_JOB)["error"]


def test_close_ends_process_during_job(worker):
    worker.start_job(SimulateDemoPatient())
    process = worker.process
    wait_until(lambda: worker.poll(0.01))
    worker.close()
    assert process.wait(TIMEOUT_S) == 0


def test_start_job_names_missing_interpreter():
    with pytest.raises(IgrtError, match="Cannot start no-such-python"):
        Worker("no-such-python").start_job(SimulateDemoPatient())


def test_startup_error_includes_import_error(tmp_path, monkeypatch):
    source = "raise ImportError('libITKCommon.so: cannot open shared object file')"
    error = get_startup_error(source, tmp_path, monkeypatch)
    assert "could not start (exit code 1)" in error
    assert "libITKCommon.so" in error
    assert "memory" not in error


def test_startup_error_includes_exit_code(tmp_path, monkeypatch):
    source = "import os; print('a banner', flush=True); os._exit(3)"
    assert "could not start (exit code 3)" in get_startup_error(source, tmp_path, monkeypatch)
