import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save

from igrt.conversion.methods import choose_method
from igrt.errors import IgrtError
from igrt.models.file import BUNDLED_GENERATOR, BUNDLED_INTERPOLATOR, read_model, write_model


@pytest.mark.parametrize("path", [BUNDLED_GENERATOR, BUNDLED_INTERPOLATOR])
class TestBundledModel:
    def test_file_is_small(self, path):
        assert path.stat().st_size < 5e6

    def test_card_matches_file(self, path):
        model = read_model(path)
        card = path.with_suffix(".md").read_text(encoding="utf-8")
        assert model.sha256 in card
        assert "--steps {steps} --batch {batch} --seed {seed}".format(**model.training) in card

    def test_training_data_excludes_test_scans(self, path):
        assert not any("flt" in name or "4dlung" in name for name in read_model(path).training["data"])


def test_model_round_trips_through_file(tmp_path):
    model = read_model()
    write_model(model, tmp_path / "a.safetensors")
    assert read_model(tmp_path / "a.safetensors").sha256 == model.sha256


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        pytest.param(BUNDLED_GENERATOR.read_bytes()[:-100], "damaged", id="truncated"),
        pytest.param(pickle.dumps({"weights": 1}), "not an IGRTEnhance model", id="pickle"),
        pytest.param(save({}, {"igrt": json.dumps({"format_version": 99})}), "newer", id="newer"),
    ],
)
def test_unreadable_model_file_is_rejected(tmp_path, contents, reason):
    (tmp_path / "a.safetensors").write_bytes(contents)
    with pytest.raises(IgrtError, match=reason):
        choose_method(model=tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"weights": {"head.bias": np.full(4, np.nan, np.float32)}}, "NaN"),
        ({"settings": {"widths": [90000] * 4}}, "do not fit"),
        ({"architecture": "other"}, "not an MVCT generator"),
    ],
)
def test_invalid_generator_is_rejected(tmp_path, changes, reason):
    write_model(replace(read_model(), **changes), tmp_path / "a.safetensors")
    with pytest.raises(IgrtError, match=reason):
        choose_method(model=tmp_path / "a.safetensors")
