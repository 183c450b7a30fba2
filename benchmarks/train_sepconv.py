"""Train the paper's SepConv as a baseline, on the angular gaps that interpolation.py evaluates.

Run: python benchmarks/train_sepconv.py CHEST_DIRECTORY OUTPUT.safetensors MINUTES
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from igrt.core.options import ProtocolName
from igrt.core.projections import Projections
from igrt.io.volumes import read_volume
from igrt.models.file import write_model
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import PROTOCOLS, ScanProtocol
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.recipes.paper_interpolator import SepConvRecipe, train_sepconv


def reorder_projections(scan: Projections, order: np.ndarray) -> Projections:
    return replace(scan, view=lambda index: scan.view(int(order[index])))


def select_triplets(scan: Projections, gap_degrees: int) -> Projections:
    """Return triplets that span ``gap_degrees``, from a scan with one projection per degree."""
    order = (np.arange(0, 360, 3)[:, None] + np.array([0, gap_degrees // 2, gap_degrees])).ravel() % 360
    return reorder_projections(scan, order)


if __name__ == "__main__":
    output_path = Path(sys.argv[2])
    stacks = []
    for chest in map(read_volume, sorted(Path(sys.argv[1]).iterdir())):
        static_stack = simulate_cbct(chest, ScanProtocol(views=360, motion_mm=0, photons=0, phases=1)).projections
        paper_stack = simulate_cbct(chest, PROTOCOLS[ProtocolName.PAPER]).projections
        stacks += [select_triplets(static_stack, degrees) for degrees in (2, 6, 12, 24)]
        indices = np.arange(paper_stack.count)
        stacks.append(reorder_projections(paper_stack, (indices + indices // 3) % 360))
    recipe = SepConvRecipe(validated=False, epochs=10_000, batch=16)
    model, _ = train_sepconv(
        stacks, "sepconv", recipe, checkpoint=get_checkpoint_path(output_path), minutes=float(sys.argv[3])
    )
    write_model(model, output_path, overwrite=True)
    print(f"{model.training['steps']} steps, loss by epoch: {model.training['training']}")
