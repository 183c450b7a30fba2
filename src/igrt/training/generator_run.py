"""The inputs that all recipes for a site's generator have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from igrt.models.file import Model
from igrt.progress import Progress, ignore_progress
from igrt.training.checkpoints import Checkpoint, History
from igrt.training.datasets.site_scans import SiteScans


@dataclass(frozen=True)
class GeneratorRun:
    name: str
    mv: SiteScans
    kv: SiteScans
    seed: int = 0
    steps: int | None = None
    minutes: float = math.inf
    device: str | None = None
    progress: Progress = ignore_progress
    checkpoint: Path | None = None
    preview: Callable[[Model], None] = lambda model: None
    """Called with the current model at each checkpoint."""

    def create_record(self, recipe: dict[str, Any]) -> dict[str, Any]:
        return recipe | {"mvct": self.mv.describe_content(), "kvct": self.kv.describe_content(), "seed": self.seed}

    def create_checkpoint(
        self, recipe: dict[str, Any], create_snapshot: Callable[[History], Model]
    ) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        run = self.create_record(recipe) | {"planned_steps": self.steps}
        return Checkpoint(self.checkpoint, run, on_save=lambda history: self.preview(create_snapshot(history)))
