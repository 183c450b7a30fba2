import numpy as np
import pytest
import torch

from igrt.core.options import ModelTask
from igrt.io.volumes import write_volume
from igrt.models.registry import build_network
from igrt.training.recipes.bundled_generator import train_bundled_generator


@pytest.fixture(scope="module")
def kvct_directory(day, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kvct")
    write_volume(day.planning[:, :, 30:42], directory / "head.nrrd")
    return directory


def train_model(kvct_directory, seed, step_count=3, start=None):
    return train_bundled_generator(kvct_directory, "test", step_count, 2, seed, "cpu", start=start)


@pytest.fixture(scope="module")
def model(kvct_directory):
    return train_model(kvct_directory, seed=1)


def test_training_is_reproducible(kvct_directory, model):
    np.testing.assert_equal(train_model(kvct_directory, seed=1).weights, model.weights)


def test_training_depends_on_seed(kvct_directory, model):
    assert not np.array_equal(train_model(kvct_directory, seed=2).weights["head.weight"], model.weights["head.weight"])


def test_training_continues_from_start_model(kvct_directory, model):
    continued = train_model(kvct_directory, seed=2, step_count=1, start=model)
    assert np.abs(continued.weights["head.weight"] - model.weights["head.weight"]).max() < 0.002


def test_training_record_omits_file_names(model):
    assert model.training["data"] == "1 scans"
    assert "head" not in str(model.training)


def test_model_loads_as_generator(model):
    assert build_network(model, ModelTask.GENERATOR)(torch.zeros(1, 5, 32, 32)).shape == (1, 32, 32)
