"""Random objects for training. Any tissue can occur anywhere, so the network cannot learn an anatomical prior."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.hounsfield import AIR_HU

_TISSUES = {  # minimum and maximum kV HU, and probability
    "muscle": (15, 72, 0.34),
    "fat": (-130, -65, 0.27),
    "gland": (-60, 35, 0.17),
    "spongy bone": (100, 450, 0.06),
    "dense bone": (450, 1900, 0.08),
    "lung": (-900, -300, 0.02),
    "air": (AIR_HU, AIR_HU, 0.06),
}


# The loss weights of faint lesions, small inserts and calcifications. They set the detection threshold: with a higher
# weight, the network keeps fainter objects, and mistakes more noise for them.
LESION_WEIGHTS = (6.0, 10.0, 11.0)
_MIN_LESION_CONTRAST_HU = 10


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Canvas:
    """A block of kV HU ``(slice, y, x)`` to paint on, with millimetre coordinates about its centre."""

    def __init__(self, hu: Tensor, slice_mm: float, pixel_mm: float, rng: np.random.Generator) -> None:
        self.hu = hu
        self.emphasis = torch.zeros_like(hu)
        """The additional loss weight of each voxel. Small lesions would otherwise be too rare to be learned."""
        self.rng = rng
        self.pixel_mm = pixel_mm
        self._edge_mm = rng.uniform(0.2, 0.35) * max(pixel_mm / 0.8, 1)
        self.depth_mm, self.width_mm = len(hu) * slice_mm, hu.shape[1] * pixel_mm
        z, in_plane = (torch.arange(count, device=hu.device) - (count - 1) / 2 for count in hu.shape[:2])
        self.z, self.y, self.x = z[:, None, None] * slice_mm, in_plane[:, None] * pixel_mm, in_plane * pixel_mm

    def paint_body(self) -> None:
        """Paint piecewise-smooth tissue: blobs and thin sheets at many scales, inside an irregular outline."""
        rng = self.rng
        self.hu = torch.full_like(self.hu, rng.uniform(20, 65))
        for size_mm in sorted(np.exp(rng.uniform(math.log(7), math.log(70), rng.integers(3, 8))), reverse=True):
            field = self._sample_smooth_noise(size_mm) * size_mm
            if rng.random() < 0.35:
                inside_mm = rng.uniform(0.4, 2.5) - field.abs() + (self._sample_smooth_noise(40) * 4).clamp(max=0)
            else:
                inside_mm = field - size_mm * rng.uniform(0.2, 1.2)
            self._paint(inside_mm, self._sample_tissue_hu())
        self.hu += self._sample_smooth_noise(rng.uniform(6, 40)) * rng.uniform(0, 7)
        inside_mm = self._sample_outline() + self._sample_smooth_noise(70) * rng.uniform(0, 12)
        self._paint(rng.uniform(2, 15) - inside_mm, rng.uniform(-125, -70))
        self._paint(rng.uniform(0.5, 2) - inside_mm, rng.uniform(-20, 50))
        self._paint(-inside_mm, AIR_HU)

    def paint_uniform_phantom(self) -> None:
        """Paint a uniform cylinder, so that the network learns not to add structure to uniform regions."""
        rng = self.rng
        self.hu = torch.full_like(self.hu, rng.uniform(-120, 75) if rng.random() < 0.6 else rng.uniform(-300, 2000))
        self._paint(-self._sample_outline(), AIR_HU)

    def add_lesions(self) -> None:
        """Add faint lesions, inserts of other soft tissue, and calcifications at random positions in soft tissue."""
        rng, is_soft_tissue = self.rng, self.hu.abs() < 150
        faint_weight, insert_weight, calcification_weight = LESION_WEIGHTS

        def paint_lesions(inside_mm: Tensor, hu: Tensor, weight: float) -> None:
            before = self.hu
            self._paint(inside_mm, hu, is_soft_tissue)
            self.emphasis = self.emphasis + weight * (
                ((self.hu - before).abs() > _MIN_LESION_CONTRAST_HU) & (inside_mm > -0.5)
            )

        inside_mm, (value, kind) = self._scatter_ellipsoids((2.5, 9), sample_log_uniform(rng, 0.2, 0.9))
        contrast_hu = 14 * 6**value * torch.where(kind < 0.6, -1, 1)
        paint_lesions(inside_mm, (self.hu + contrast_hu).minimum(self.hu.clamp(min=75)).clamp(min=-130), faint_weight)

        inside_mm, (value, kind) = self._scatter_ellipsoids((1.4, 3.5), sample_log_uniform(rng, 0.1, 0.8))
        other_hu = torch.where(self.hu > -30, -130 + 70 * value, 10 + 60 * value)
        paint_lesions(inside_mm, torch.where(kind < 0.85, other_hu, -60 + 95 * value), insert_weight)

        inside_mm, (value, _) = self._scatter_ellipsoids((1.2, 2.4), sample_log_uniform(rng, 0.08, 0.6), 0.05)
        paint_lesions(inside_mm, 400 * 2.8**value, calcification_weight)

    def add_vessels_and_septa(self) -> None:
        """Add curved vessels to fat, and thin sheets of fat to muscle."""
        rng = self.rng
        size_mm = rng.uniform(20, 45)
        first, second, third = (self._sample_smooth_noise(size_mm) * size_mm * 0.7 for _ in range(3))
        is_fat, is_muscle = (self.hu + 100).abs() < 45, (self.hu - 50).abs() < 35
        self._paint(sample_log_uniform(rng, 0.7, 2.5) - torch.hypot(first, second), rng.uniform(20, 60), is_fat)
        half_thickness_mm = rng.uniform(0.3, 1.3) + (second / 8).clamp(max=0)
        self._paint(half_thickness_mm - third.abs(), rng.uniform(-120, -60), is_muscle)

    def add_metal(self) -> None:
        """Add markers, dental fillings and implants."""
        for _ in range(self.rng.integers(2, 7)):
            radius = sample_log_uniform(self.rng, 0.5, 8)
            self._paint(self._sample_ellipsoid(radius), self.rng.uniform(3000, 12000))

    def add_couch_and_mask(self) -> None:
        """Add a couch with a foam core, a head rest and a thin perforated mask, all outside the body."""
        rng = self.rng
        air = self.hu < -950
        couch_depth_mm = self.y - rng.uniform(0.1, 0.4) * self.width_mm + self.x**2 * rng.uniform(0, 0.001)
        half_thickness_mm = rng.uniform(8, 25)
        self._paint(half_thickness_mm - (couch_depth_mm - half_thickness_mm).abs(), rng.uniform(-300, 500), air)
        self._paint(
            half_thickness_mm - rng.uniform(1, 3) - (couch_depth_mm - half_thickness_mm).abs(),
            rng.uniform(-980, -750),
            air,
        )
        shell = rng.uniform(0.7, 1.6) - self._sample_outline().abs()
        self._paint(torch.minimum(shell, self._sample_smooth_noise(5) * 5 + 2), rng.uniform(-300, 150), air)

    def _paint(self, inside_mm: Tensor, hu: float | Tensor, where: Tensor | None = None) -> None:
        """Fill a shape with ``hu``, with edges as blurred as a kVCT's. ``inside_mm`` is its signed distance field."""
        coverage = torch.sigmoid(inside_mm / self._edge_mm)
        self.hu = self.hu + (hu - self.hu) * (coverage if where is None else coverage * where)

    def _sample_smooth_noise(self, size_mm: float) -> Tensor:
        """Return smooth noise with an SD of about 1. Like anatomy, it varies more slowly between slices."""
        depth = 2 + round(self.depth_mm / (size_mm * self.rng.uniform(1, 4)))
        rows, columns = (3 + round(self.width_mm / size_mm * self.rng.uniform(0.7, 1.4)) for _ in range(2))
        knots = torch.randn((1, depth, rows, columns), device=self.hu.device)
        planes = F.interpolate(knots, self.hu.shape[1:], mode="bicubic")
        return F.interpolate(planes[None], self.hu.shape, mode="trilinear", align_corners=True)[0, 0]

    def _sample_outline(self) -> Tensor:
        stretch = self.rng.uniform(0.8, 1.25)
        return self.rng.uniform(0.25, 0.5) * self.width_mm - torch.hypot(self.x * stretch, self.y / stretch)

    def _sample_ellipsoid(self, radius_mm: float) -> Tensor:
        x, y = self.rng.uniform(-0.27, 0.27, 2) * self.width_mm
        z = self.rng.uniform(-0.4, 0.4) * self.depth_mm
        axial_mm = (self.z - z) * (1 if self.rng.random() < 0.7 else 0.15)
        return radius_mm - ((self.x - x) ** 2 + (self.y - y) ** 2 + axial_mm**2).sqrt()

    def _scatter_ellipsoids(
        self, radius_range_mm: tuple[float, float], occupancy: float, rod_probability: float = 0.25
    ) -> tuple[Tensor, Tensor]:
        """Return the signed distance to many ellipsoids, and two planes of uniform random numbers, constant over each.

        There is at most one ellipsoid in each cell of a square grid, so the time does not depend on their number.
        """
        low_mm, high_mm = radius_range_mm
        cell_mm = 2.6 * high_mm + self.rng.uniform(5, 9)
        x, y = ((axis + self.width_mm / 2) / cell_mm + self.rng.random() for axis in (self.x, self.y))
        cell_count = math.ceil(self.width_mm / cell_mm) + 1
        samples = torch.rand((10, cell_count, cell_count), device=self.hu.device)[:, y.long(), x.long()]
        presence, size, shift_x, shift_y, shift_z, aspect, angle, shape = samples[:8]
        radius_mm = low_mm * (high_mm / low_mm) ** size
        free_mm = cell_mm - 2.6 * radius_mm - 3
        x_mm = (x.frac() - 0.5) * cell_mm + (shift_x - 0.5) * free_mm
        y_mm = (y.frac() - 0.5) * cell_mm + (shift_y - 0.5) * free_mm
        z_mm = (self.z - (shift_z - 0.5) * 0.8 * self.depth_mm) * torch.where(shape < rod_probability, 0.2, 1)
        cos, sin, stretch = (angle * math.pi).cos(), (angle * math.pi).sin(), 1 + 0.3 * aspect**2
        in_plane = ((x_mm * cos + y_mm * sin) / stretch) ** 2 + ((y_mm * cos - x_mm * sin) * stretch) ** 2
        return torch.where(presence < occupancy, radius_mm, -10) - (in_plane + z_mm**2).sqrt(), samples[8:]

    def _sample_tissue_hu(self) -> float:
        tissues = np.array(list(_TISSUES.values()))
        low, high, _ = self.rng.choice(tissues, p=tissues[:, 2] / tissues[:, 2].sum())
        return float(self.rng.uniform(low, high))
