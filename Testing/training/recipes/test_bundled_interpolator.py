import numpy as np
import pytest

from igrt.conebeam.interpolation.learned import LearnedInterpolator
from igrt.io.volumes import write_volume
from igrt.simulation.torso import create_torso_phantom
from igrt.training.recipes.bundled_interpolator import train_bundled_interpolator


@pytest.fixture(scope="module")
def chest_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    write_volume(create_torso_phantom()[::2, ::2, ::2], directory / "chest.nrrd")
    return directory


def train_model(chest_directory):
    return train_bundled_interpolator(chest_directory, "test", step_count=4, batch_size=2, seed=1, device="cpu")


@pytest.fixture(scope="module")
def model(chest_directory):
    return train_model(chest_directory)


def test_training_is_reproducible(chest_directory, model):
    np.testing.assert_equal(train_model(chest_directory).weights, model.weights)


def test_training_record_omits_file_names(model):
    assert "chest" not in str(model.training)


def test_model_loads_as_interpolator(model, create_stack):
    projections = [create_stack(4).view(index) for index in range(4)]
    predicted = LearnedInterpolator(model)(projections, np.arange(4.0), 0.5)
    assert 0 < np.abs(predicted - (projections[1] + projections[2]) / 2).max() < 1
