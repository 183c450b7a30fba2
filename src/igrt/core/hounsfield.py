"""Constants in Hounsfield units (HU)."""

AIR_HU = -1000
MIN_HU = -1024
"""The lowest value of a CT. Anything below it is padding."""
AIR_THRESHOLD_HU = -930
BODY_THRESHOLD_HU = -500
SOFT_TISSUE_HU = (-200, 150)
WATER_PER_MM = 0.02
"""The linear attenuation coefficient that corresponds to 0 HU in a cone-beam reconstruction."""

SOFT_TISSUE_WINDOW_HU = (-300.0, 300.0)
LUNG_WINDOW_HU = (-1000.0, 300.0)
WINDOW_PRESETS_HU = {
    "Soft tissue": SOFT_TISSUE_WINDOW_HU,
    "Parotid": (-130.0, 170.0),
    "Bone": (-400.0, 1400.0),
    "Lung": LUNG_WINDOW_HU,
}
PAPER_WINDOW_HU = (-600, 400)
"""The range to which Ozaki et al. clip their images."""

type Response = tuple[tuple[float, float], ...]

# (kV HU, MV HU): scikit-rt's fit to VoxTox patient scans, with air reset to -1000. Values above 3071 are metal.
PATIENT_RESPONSE: Response = (
    (-1000, -1000), (-100, -75), (0, 22), (50, 71), (75, 95), (192, 95), (400, 207), (1000, 527), (2200, 1169),
    (3071, 1635), (4071, 2635),
)  # fmt: skip
