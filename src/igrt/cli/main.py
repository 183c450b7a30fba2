"""The entry point: the list of commands, and the conversion of exceptions to one-line messages."""

import os
import signal
import sys

import typer

from igrt.cli import (
    contours,
    conversion,
    course,
    demo,
    dose,
    interpolate,
    motion,
    reconstruct,
    registration,
    serve,
    simulate,
    site_training,
    study,
    train,
)
from igrt.errors import IgrtError, OutputExistsError, SafetyCheckError, ScanRequiredError, is_out_of_memory

app = typer.Typer(
    help="Tools for MVCT, contours and cone-beam projections. Research software: not for clinical decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and so patient details
)
app.command("demo")(demo.run_demo_command)
app.command("convert")(conversion.run_convert_command)
app.command("segment")(contours.run_segment_command)
app.command("register")(registration.run_register_command)
app.command("contours")(contours.run_contours_command)
app.command("propagate")(registration.run_propagate_command)
app.command("compare")(contours.run_compare_command)
app.command("course")(course.run_course_command)
app.command("dvh")(dose.run_dvh_command)
app.command("gamma")(dose.run_gamma_command)
app.command("complete")(dose.run_complete_command)
app.command("quality")(conversion.run_quality_command)
app.command("interpolate")(interpolate.run_interpolate_command)
app.command("reconstruct")(reconstruct.run_reconstruct_command)
app.command("motion")(motion.run_motion_command)
app.command("serve")(serve.run_serve_command)
app.command("sweep")(site_training.run_sweep_command)
app.command("stats")(study.run_stats_command)
app.add_typer(simulate.app, name="simulate")
app.add_typer(study.app, name="study")
app.add_typer(train.app, name="train")


def main() -> None:
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # exit by an exception, so that temporary files are removed
        signal.signal(signal_number, lambda *_: sys.exit("Stopped by a signal before completion."))
    _silence_libraries()
    try:
        app(prog_name="igrt")
    except SafetyCheckError as error:
        sys.exit(f"Error: {error} To skip this check, pass --force.")
    except OutputExistsError as error:
        sys.exit(f"Error: {error} To replace it, pass --overwrite.")
    except ScanRequiredError as error:
        sys.exit(f"Error: {error} Give that scan with --image.")
    except IgrtError as error:
        sys.exit(f"Error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit("Error: there is not enough memory. Close other programs, or give a smaller input.")
    except OSError as error:
        sys.exit(f"Error: cannot use {error.filename or 'a file'}: {error.strerror or error}.")


def _silence_libraries() -> None:
    """Discard what ITK and VTK write to file descriptor 2, since it may quote a patient's header."""
    if sys.stderr is sys.__stderr__ and sys.stderr is not None:
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
