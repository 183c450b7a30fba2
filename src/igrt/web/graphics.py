"""Selection of an off-screen OpenGL backend. VTK crashes without one, so each is probed in a child process."""

import os
import subprocess
import sys

from igrt.errors import IgrtError

_BACKEND_VARIABLE = "VTK_DEFAULT_OPENGL_WINDOW"
_BACKENDS = ("vtkEGLRenderWindow", "vtkOSOpenGLRenderWindow")
_PROBE_SCRIPT = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow(off_screen_rendering=True)
window.Render()
raise SystemExit(not window.SupportsOpenGL())
"""


def choose_graphics() -> None:
    """Select the first backend that works. Call this before VTK is imported."""
    if sys.platform != "linux":  # Windows and macOS always have OpenGL
        return
    for backend in _BACKENDS:
        environment = os.environ | {_BACKEND_VARIABLE: backend}
        probe = subprocess.run([sys.executable, "-c", _PROBE_SCRIPT], env=environment, capture_output=True)
        if probe.returncode == 0:
            os.environ[_BACKEND_VARIABLE] = backend
            return
    raise IgrtError(
        "The views need EGL or OSMesa, and neither works on this machine. On Debian or Ubuntu, install "
        "libegl1, libegl-mesa0 and libgl1-mesa-dri, or else libosmesa6."
    )
