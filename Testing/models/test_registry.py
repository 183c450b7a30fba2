from dataclasses import replace

import pytest
import torch

from igrt.core.options import ModelTask
from igrt.errors import IgrtError
from igrt.models.file import BUNDLED_GENERATOR, BUNDLED_INTERPOLATOR, read_model, write_model
from igrt.models.registry import load_network

CPU = torch.device("cpu")


def load_generator(model=None):
    return load_network(model or read_model(BUNDLED_GENERATOR), ModelTask.GENERATOR, CPU)


def test_load_network_caches_each_task_separately():
    network = load_generator()
    load_network(read_model(BUNDLED_INTERPOLATOR), ModelTask.INTERPOLATOR, CPU)
    assert load_generator() is network


def test_load_network_rebuilds_for_another_file(tmp_path):
    write_model(replace(read_model(), name="other"), tmp_path / "other.safetensors")
    assert load_generator() is not load_generator(read_model(tmp_path / "other.safetensors"))


def test_load_network_uses_weights_of_modified_copy():
    model = read_model()
    load_generator(model)
    zeroed = replace(model, weights={name: 0 * value for name, value in model.weights.items()})
    assert not any(parameter.any() for parameter in load_generator(zeroed).parameters())


@pytest.mark.parametrize(
    ("path", "task", "wrong_task"),
    [
        (BUNDLED_GENERATOR, ModelTask.GENERATOR, ModelTask.INTERPOLATOR),
        (BUNDLED_INTERPOLATOR, ModelTask.INTERPOLATOR, ModelTask.GENERATOR),
    ],
)
def test_load_network_rejects_wrong_task_even_if_cached(path, task, wrong_task):
    model = read_model(path)
    load_network(model, task, CPU)
    with pytest.raises(IgrtError, match=f"not {wrong_task.label}"):
        load_network(model, wrong_task, CPU)
