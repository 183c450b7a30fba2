"""The projection interpolators by name. Only the learned one imports torch."""

from pathlib import Path

from igrt.conebeam.interpolation.baselines import BASELINES, Interpolator
from igrt.core.options import InterpolationMethod
from igrt.errors import IgrtError


def choose_method(
    name: str = InterpolationMethod.LEARNED, model: str | Path | None = None, device: str | None = None
) -> Interpolator:
    """Return an interpolator.

    Args:
        name: ``learned``, ``linear``, ``spline`` or ``registration``.
        model: A ``.safetensors`` file for the learned method. By default, the bundled one.
        device: ``cpu``, ``cuda`` or ``mps``. By default, the fastest one available.

    Returns:
        The ``method`` argument of ``igrt.conebeam.interpolation.interpolate``.

    Raises:
        IgrtError: ``name`` is unknown, or ``model`` is invalid or given for another method.
    """
    if InterpolationMethod.parse_value(name, "method") == InterpolationMethod.LEARNED:
        from igrt.conebeam.interpolation.learned import LearnedInterpolator
        from igrt.models.file import BUNDLED_INTERPOLATOR, read_model

        return LearnedInterpolator(read_model(Path(model or BUNDLED_INTERPOLATOR)), device)
    check_model_applies(name, model)
    return BASELINES[name]


def check_model_applies(name: str, model: str | Path | None) -> None:
    if model is not None and name != InterpolationMethod.LEARNED:
        raise IgrtError(f"The {name} method uses no model, got {model}. Omit the model, or choose the learned method.")


def choose_methods_to_compare(
    name: str = InterpolationMethod.LEARNED, model: str | Path | None = None, device: str | None = None
) -> dict[str, Interpolator]:
    """Return the baselines and, last, the chosen method. With ``model``, the bundled interpolator is included too."""
    chosen_method = choose_method(name, model, device)
    baselines = {key: method for key, method in BASELINES.items() if key != name}
    if model is not None:
        return baselines | {InterpolationMethod.LEARNED: choose_method(device=device), Path(model).name: chosen_method}
    return baselines | {name: chosen_method}
