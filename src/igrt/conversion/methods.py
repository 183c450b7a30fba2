"""The conversion methods by name. Only the generator imports torch."""

from pathlib import Path

import SimpleITK as sitk

from igrt.conversion.checks import check_hounsfield
from igrt.conversion.streaming import Converter
from igrt.core.options import ConversionMethod
from igrt.errors import IgrtError
from igrt.models.file import BUNDLED_GENERATOR, read_model


def choose_method(
    method: str = ConversionMethod.GENERATOR,
    model: str | Path | None = None,
    device: str | None = None,
    match: sitk.Image | None = None,
    calibrate: bool = True,
) -> Converter:
    """Return a converter for ``convert``.

    Args:
        method: ``generator``, ``nlm`` (non-local means) or ``nlm-hm`` (with histogram matching).
        model: A ``.safetensors`` generator. By default, the bundled one.
        device: ``cpu``, ``cuda`` or ``mps``. By default, the fastest one available.
        match: For ``nlm-hm``, the kVCT whose histogram is matched.
        calibrate: Whether the generator corrects each scan's offset, gain and cupping.

    Raises:
        IgrtError: An argument is invalid, or does not apply to ``method``.
    """
    if ConversionMethod.parse_value(method, "method") == ConversionMethod.GENERATOR:
        from igrt.conversion.learned import LearnedConverter

        return LearnedConverter(read_model(Path(model or BUNDLED_GENERATOR)), device, calibrate)
    from igrt.conversion.baselines import NonLocalMeans

    if model is not None:
        raise IgrtError(f"Method {method} uses no model. Omit the model, or choose the generator method.")
    if method == ConversionMethod.NLM:
        return NonLocalMeans()
    if match is None:
        raise IgrtError(
            f"Method {method} needs a kVCT for histogram matching. Give the planning CT as the image to match."
        )
    check_hounsfield(match, "The kVCT to match")
    return NonLocalMeans(match)
