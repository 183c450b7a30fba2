import pytest

from igrt.conebeam.interpolation.baselines import BASELINES
from igrt.conebeam.methods import choose_method, choose_methods_to_compare
from igrt.errors import IgrtError
from igrt.models.file import BUNDLED_GENERATOR


def test_choose_method_rejects_generator_model():
    with pytest.raises(IgrtError, match="not a projection interpolator"):
        choose_method(model=BUNDLED_GENERATOR)


def test_choose_method_rejects_model_for_baseline():
    with pytest.raises(IgrtError, match="uses no model"):
        choose_method("linear", BUNDLED_GENERATOR)


def test_methods_to_compare_end_with_chosen_method():
    assert list(choose_methods_to_compare("linear")) == [*list(BASELINES)[1:], "linear"]
