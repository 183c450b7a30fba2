"""The panels, from top to bottom."""

from ProjectionInterpLib.evaluate_panel import EvaluatePanel
from ProjectionInterpLib.interpolate_panel import InterpolatePanel
from ProjectionInterpLib.load_panel import LoadPanel
from ProjectionInterpLib.motion_panel import MotionPanel
from ProjectionInterpLib.reconstruct_panel import ReconstructPanel
from ProjectionInterpLib.view_panel import ViewPanel

PANELS = (LoadPanel, InterpolatePanel, ViewPanel, EvaluatePanel, ReconstructPanel, MotionPanel)
