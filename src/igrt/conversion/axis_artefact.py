"""Estimation of the artefact on the scanner's rotation axis, from all slices of a scan.

It has two parts. Two lobes rotate from slice to slice with the gantry, which no anatomy does. A round pattern is equal
in every slice. A vessel could be too, so that part is sought only on the axis. A lesion is in few slices, and is kept.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from igrt.core.hounsfield import BODY_THRESHOLD_HU

_SEARCH_RADIUS_MM = 25
_RADIUS_MM = 11
_LOBE_SD_MM = 2.8
_SPOT_KNOTS_MM = (0, 0.6, 1.3, 2.2, 3.5, 5.5, 8.5)
_CENTRED_WITHIN_MM = 2.5
_MIN_SLICE_COUNT = 8
_MAX_SLICE_COUNT = 96
_DEGREES_PER_SLICE = (180, 90, -90)  # slices are reconstructed at every half or quarter of a rotation
_MIN_LOBE_SCORE = 4.5
_MIN_LOBE_COHERENCE = 0.7
_MIN_LOBE_HU = 16
_MIN_SPOT_SCORE = 4
_MAX_SPOT_HU, _MAX_CORE_HU, _CORE_MM = 150, 350, 1.3
_MAX_ANATOMY_SD_HU = 45


@dataclass(frozen=True, eq=False)
class AxisPattern:
    rows: slice
    columns: slice
    hu: np.ndarray
    """The artefact in that box, as ``(slice, y, x)``."""

    @property
    def peak_hu(self) -> float:
        return float(np.abs(self.hu).max())


def estimate_axis_artefact(voxels: np.ndarray, pixel_mm: tuple[float, ...]) -> AxisPattern | None:
    """Return the artefact of the axial ``voxels``, or None if none is significant."""
    spacing, image_centre = np.array(pixel_mm), (np.array(voxels.shape[1:]) - 1) / 2
    rows, columns = _get_box(image_centre, _SEARCH_RADIUS_MM + _RADIUS_MM, spacing, voxels.shape[1:])
    block = voxels[:, rows, columns].astype(np.float32)
    if len(block) < _MIN_SLICE_COUNT or spacing.max() > 2 or min(block.shape[1:] * spacing) < 3 * _RADIUS_MM:
        return None
    centre = image_centre - (rows.start, columns.start)
    lobes = _find_lobes(block, spacing)
    if lobes and np.hypot(*(lobes[0] - centre) * spacing) > _CENTRED_WITHIN_MM:
        centre = lobes[0]
    box, position = _get_neighbourhood(centre, spacing, block.shape[1:])
    patches = block[:, box[0], box[1]]
    pattern = _estimate_lobes(patches, position, spacing.max(), lobes[1]) if lobes else np.zeros_like(patches)
    pattern += _estimate_spot(patches - pattern, position, spacing.max(), has_lobes=lobes is not None)
    if not pattern.any():
        return None
    # The artefact grows with attenuation, so subtracting it from an empty slice would draw it there.
    is_attenuated = (voxels[:, ::8, ::8] > BODY_THRESHOLD_HU).mean((1, 2)) > 0.005
    density = np.clip(patches.mean((1, 2)) / 500 + 2, 0, 1) * is_attenuated
    return AxisPattern(
        slice(rows.start + box[0].start, rows.start + box[0].stop),
        slice(columns.start + box[1].start, columns.start + box[1].stop),
        (pattern * density[:, None, None]).astype(np.float32),
    )


def _get_box(centre: np.ndarray, radius_mm: float, spacing: np.ndarray, shape: tuple[int, ...]) -> list[slice]:
    return [
        slice(max(math.ceil(middle - radius_mm / mm), 0), min(math.floor(middle + radius_mm / mm) + 1, count))
        for middle, mm, count in zip(centre, spacing, shape, strict=True)
    ]


def _get_neighbourhood(
    centre: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...]
) -> tuple[list[slice], np.ndarray]:
    """Return the box about ``centre``, and the position of each of its pixels as x + iy in mm."""
    box = _get_box(centre, _RADIUS_MM + _CENTRED_WITHIN_MM, spacing, shape)
    y, x = (np.arange(span.start, span.stop) - middle for span, middle in zip(box, centre, strict=True))
    return box, x * spacing[1] + 1j * y[:, None] * spacing[0]


def _subtract_neighbours(slices: np.ndarray) -> np.ndarray:
    """Return the inner slices minus the mean of their neighbours, which removes most anatomy."""
    return slices[1:-1] - (slices[:-2] + slices[2:]) / 2


def _get_phases(slice_count: int, degrees_per_slice: int) -> np.ndarray:
    return np.exp(1j * math.radians(degrees_per_slice) * np.arange(slice_count))


def _find_lobes(block: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Return the (row, column) and the rotation per slice at which rotating lobes are most significant."""
    tissue_counts = ndimage.uniform_filter1d(
        (block > BODY_THRESHOLD_HU).mean((1, 2)), _MAX_SLICE_COUNT, mode="constant"
    )
    first = int(np.clip(tissue_counts.argmax() - _MAX_SLICE_COUNT // 2, 0, max(len(block) - _MAX_SLICE_COUNT, 0)))
    block = block[first : first + _MAX_SLICE_COUNT]
    differences = _subtract_neighbours(block)
    sds = (0, *_LOBE_SD_MM / spacing)
    along_y, along_x = (
        ndimage.gaussian_filter(differences, sds, order, truncate=2.5) for order in ((0, 1, 0), (0, 0, 1))
    )
    responses = along_x / spacing[1] - 1j * along_y / spacing[0]
    # Edges also shift from slice to slice, so only homogeneous tissue counts.
    smooth = ndimage.gaussian_filter(block[1:-1], (0, *1.5 / spacing))
    window = (1, *np.round(12 / spacing).astype(int))
    variance = ndimage.uniform_filter(smooth**2, window) - ndimage.uniform_filter(smooth, window) ** 2
    weights = (smooth > BODY_THRESHOLD_HU) / (1 + variance.clip(0) / _MAX_ANATOMY_SD_HU**2) ** 2
    rows, columns = np.round(2.5 * _LOBE_SD_MM / spacing).astype(int)
    weights[:, :rows] = weights[:, -rows:] = weights[..., :columns] = weights[..., -columns:] = 0
    noise_sd = math.sqrt(np.average(np.abs(responses) ** 2, weights=weights**2 + 1e-9) + 1e-3)
    error = np.sqrt((weights**2).sum(0) + 1) * noise_sd
    candidates = []
    for degrees in _DEGREES_PER_SLICE:
        terms = _get_phases(len(responses), degrees)[:, None, None] * weights * responses
        scores = np.abs(terms.sum(0)) / error
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        # An edge along z gives a large sum too, but only the artefact has the same phase in nearly every slice.
        coherence = abs(terms[:, row, column].sum()) / (np.abs(terms[:, row, column]).sum() + 1e-9)
        if scores[row, column] > _MIN_LOBE_SCORE and coherence > _MIN_LOBE_COHERENCE:
            candidates.append((float(scores[row, column]), np.array([row, column], float), degrees))
    if not candidates:
        return None
    _, centre, degrees = max(candidates, key=lambda candidate: candidate[0])
    box, position = _get_neighbourhood(centre, spacing, block.shape[1:])
    peak_hu = _estimate_lobes(block[:, box[0], box[1]], position, spacing.max(), degrees).max()
    return (centre, degrees) if peak_hu > _MIN_LOBE_HU else None


def _compute_slice_weights(deviations: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Return weights that are near 1 for slices of homogeneous tissue, and near 0 for the others."""
    anatomy_sd = ndimage.gaussian_filter(deviations, (0, 2, 2)).std((1, 2))
    return (patches.mean((1, 2)) > BODY_THRESHOLD_HU) / (1 + (anatomy_sd / 20) ** 2) ** 2 + 1e-9


def _create_radial_basis(radius_mm: np.ndarray, knots_mm: np.ndarray) -> np.ndarray:
    """Return triangular functions ``(pixel, knot)``. There is none for the last knot, so their sum ends at 0."""
    return np.stack([np.interp(radius_mm.ravel(), knots_mm, unit) for unit in np.eye(len(knots_mm))[:-1]], 1)


def _estimate_lobes(patches: np.ndarray, position: np.ndarray, pixel_mm: float, degrees: int) -> np.ndarray:
    differences = _subtract_neighbours(patches) / (1 - math.cos(math.radians(degrees)))
    weights = _compute_slice_weights(differences, patches[1:-1])
    radius_mm = np.abs(position)
    knots_mm = np.linspace(0, _RADIUS_MM + _CENTRED_WITHIN_MM, 7)
    direction = position / np.maximum(radius_mm, pixel_mm)
    basis = _create_radial_basis(radius_mm, knots_mm)[:, 1:] * direction.reshape(-1, 1)
    phases = _get_phases(len(patches), degrees)
    demodulated = np.tensordot(phases[1:-1] * weights / weights.sum(), differences, 1).ravel()
    lobes = (basis @ np.linalg.lstsq(basis, demodulated)[0]).reshape(position.shape)
    return 2 * (lobes * phases.conj()[:, None, None]).real


def _estimate_spot(patches: np.ndarray, position: np.ndarray, pixel_mm: float, has_lobes: bool) -> np.ndarray:
    """Return the round pattern that is common to the slices, or zeros."""
    pixels = patches.reshape(len(patches), -1)
    inside = np.abs(position).ravel() < _RADIUS_MM
    background = np.c_[np.ones(position.size), position.real.ravel(), position.imag.ravel()][inside]
    knots_mm = np.unique(np.maximum(_SPOT_KNOTS_MM, [0, *[0.7 * pixel_mm] * 6]))
    fits: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    for shift_x, shift_y in product(np.linspace(-1, 1, 5) * pixel_mm, repeat=2):
        basis = _create_radial_basis(np.abs(position - shift_x - 1j * shift_y), knots_mm)
        design = np.c_[basis[inside], background]
        penalty = np.diag([0.05] * basis.shape[1] + [0] * 3)
        coefficients = np.linalg.solve(design.T @ design + penalty, design.T @ pixels[:, inside].T).T
        residuals = np.zeros_like(pixels)
        residuals[:, inside] = pixels[:, inside] - coefficients @ design.T
        if not fits:
            weights = _compute_slice_weights(residuals.reshape(patches.shape), patches)
        fits.append((weights @ residuals / weights.sum(), basis, coefficients[:, : basis.shape[1]]))
    residual, basis, profiles = min(fits, key=lambda fit: fit[0] @ fit[0])

    # The weighted median ignores a lesion that is in fewer than half of the slices.
    profile = np.quantile(profiles, 0.5, axis=0, weights=weights, method="inverted_cdf")
    spread = np.quantile(np.abs(profiles - profile), 0.68, axis=0, weights=weights, method="inverted_cdf") + 1
    # Anatomy that is equal in every slice but not round shows how large a round pattern could arise by chance.
    anatomy_sd = ndimage.gaussian_filter(residual.reshape(position.shape), 1 / pixel_mm).ravel()[inside].std()
    scores = np.abs(profile) / np.hypot(spread * math.sqrt(2 / weights.sum()), anatomy_sd * (1 if has_lobes else 2))
    limits = np.where(knots_mm[:-1] <= max(_CORE_MM, pixel_mm), _MAX_CORE_HU, _MAX_SPOT_HU)
    if weights.sum() < 2 or scores.max() < _MIN_SPOT_SCORE or (np.abs(profile) > limits).any():
        return np.zeros(position.shape)
    return (basis @ (profile * scores**2 / (1 + scores**2))).reshape(position.shape)
