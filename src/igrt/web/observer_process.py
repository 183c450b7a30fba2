"""One observer's server, as a child of the study's server. It stops when its standard input closes."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from igrt.errors import IgrtError
from igrt.study.folder import Study
from igrt.study.readings import Readings
from igrt.web.server import ServerOptions, serve


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    directory, observer, secret = json.loads(sys.stdin.readline())  # other users can read a command line
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    try:
        readings = Readings(Study.open(directory), observer)
        serve(ServerOptions(directory=Path(directory), readings=readings, secret=secret))
    except IgrtError as error:
        print(str(error).replace(directory, "the study"), flush=True)
