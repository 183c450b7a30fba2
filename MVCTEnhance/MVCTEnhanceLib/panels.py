"""The panels, from top to bottom."""

from MVCTEnhanceLib.contour_panel import ContourPanel
from MVCTEnhanceLib.convert_panel import ConvertPanel
from MVCTEnhanceLib.course_panel import CoursePanel
from MVCTEnhanceLib.evaluate_panel import EvaluatePanel
from MVCTEnhanceLib.export_panel import ExportPanel
from MVCTEnhanceLib.load_panel import LoadPanel
from MVCTEnhanceLib.new_study_panel import NewStudyPanel
from MVCTEnhanceLib.quality_panel import QualityPanel
from MVCTEnhanceLib.register_panel import RegisterPanel
from MVCTEnhanceLib.session_panel import SessionPanel
from MVCTEnhanceLib.study_panel import StudyPanel
from MVCTEnhanceLib.train_panel import TrainPanel

PANELS = (
    LoadPanel,
    ConvertPanel,
    RegisterPanel,
    ContourPanel,
    EvaluatePanel,
    QualityPanel,
    ExportPanel,
    CoursePanel,
    TrainPanel,
    NewStudyPanel,
    StudyPanel,
    SessionPanel,
)
