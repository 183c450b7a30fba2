"""The worker's entry point. The client runs it as a script, so igrt need not be installed in the interpreter."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Reserve the standard streams for messages, so that a library that prints cannot corrupt them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, 0)
    os.dup2(null_device, 1)

    sys.path[0] = str(Path(__file__).resolve().parents[2])
    from igrt.worker.server import JobServer

    # The client reports stderr if the start fails. Later output is discarded, because it may name a patient.
    os.dup2(null_device, 2)
    JobServer(requests, replies).serve_jobs()
