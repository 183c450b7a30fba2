import numpy as np
import pytest
import torch

from igrt.errors import Cancelled, IgrtError
from igrt.training.checkpoints import Checkpoint
from igrt.training.loop import train_network
from igrt.training.optimisers import Schedule


def create_regression_task():
    """Return a network and a loss function that fits it to a random convolution."""
    torch.manual_seed(0)
    network, target = (torch.nn.Conv2d(16, 16, 3) for _ in range(2))

    def compute_loss(step):
        images = torch.randn(4, 16, 12, 12, generator=torch.Generator().manual_seed(step))
        return (network(images) - target(images).detach()).square().mean()

    return network, compute_loss


def write_checkpoint(path, schedule):
    """Train until the run is cancelled at 60%, and return its checkpoint."""

    def cancel_run(completion, message):
        if completion > 0.6:
            raise Cancelled

    checkpoint = Checkpoint(path, {"size": (1, 2)}, interval_s=0)
    with pytest.raises(Cancelled):
        train_network(*create_regression_task(), schedule, cancel_run, checkpoint, report_interval=10)
    return checkpoint


@pytest.fixture(scope="module")
def history():
    network, compute_loss = create_regression_task()
    return train_network(network, compute_loss, Schedule(200, 0.01), validate=lambda: compute_loss(999).item())


def test_train_network_reduces_loss(history):
    assert history.validation[-1][1] < history.training[0][1] / 20


def test_train_network_records_losses_at_intervals(history):
    assert [step for step, _ in history.training] == [step for step, _ in history.validation] == [50, 100, 150, 200]


def test_train_network_reports_divergence():
    network, compute_loss = create_regression_task()
    with pytest.raises(IgrtError, match="diverged"):
        train_network(network, lambda step: compute_loss(step) * np.nan, Schedule(2))


def test_train_network_stops_at_time_limit():
    assert train_network(*create_regression_task(), Schedule(1000, optimiser="adamax"), minutes=1e-9).steps == 1


@pytest.mark.parametrize("optimiser", ["muon", "adamax"])
def test_train_network_resumes_exactly(optimiser, tmp_path):
    schedule = Schedule(40, 0.01, optimiser=optimiser)
    expected_network, compute_loss = create_regression_task()
    expected_history = train_network(expected_network, compute_loss, schedule, report_interval=10)

    checkpoint = write_checkpoint(tmp_path / "run", schedule)
    network, compute_loss = create_regression_task()
    updates = []
    history = train_network(
        network,
        compute_loss,
        schedule,
        lambda completion, _: updates.append(completion),
        checkpoint,
        report_interval=10,
    )
    assert len(updates) == 20
    assert history.training == expected_history.training
    assert torch.equal(network.weight, expected_network.weight)
    assert torch.equal(network.bias, expected_network.bias)


def test_checkpoint_rejects_different_options(tmp_path):
    schedule = Schedule(20, 0.01, optimiser="adamax")
    path = write_checkpoint(tmp_path / "run", schedule).path
    with pytest.raises(IgrtError, match="different data or options"):
        train_network(*create_regression_task(), schedule, checkpoint=Checkpoint(path, {"size": (1, 3)}))


def test_adamax_first_step_equals_learning_rate():
    network, compute_loss = create_regression_task()
    initial_weight = network.weight.detach().clone()
    train_network(network, compute_loss, Schedule(1, 1e-3, optimiser="adamax"))
    assert (network.weight - initial_weight).abs().median().item() == pytest.approx(1e-3, rel=0.01)
