cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(IGRTEnhance)

# The project has no public home yet. Set these URLs, and scm_url in Resources/IGRTEnhance.json, when it gets one.
# The catalog reads them as text, so they must not contain variables. A semicolon would truncate a value.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerIGRTEnhance")
set(EXTENSION_CONTRIBUTORS "The IGRTEnhance contributors")
set(EXTENSION_DESCRIPTION "Convert treatment-day MVCT to a kVCT-like image, contour it, and get Dice against the planning CT. Make in-between cone-beam projections. Research software.")
set(EXTENSION_ICONURL "https://example.org/SlicerIGRTEnhance/raw/main/Resources/IGRTEnhance.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerIGRTEnhance/raw/main/Resources/Screenshots/slicer_conversion.png https://example.org/SlicerIGRTEnhance/raw/main/Resources/Screenshots/slicer_contouring.png https://example.org/SlicerIGRTEnhance/raw/main/Resources/Screenshots/slicer_study.png https://example.org/SlicerIGRTEnhance/raw/main/Resources/Screenshots/slicer_4d.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(src)
add_subdirectory(MVCTEnhance)
add_subdirectory(ProjectionInterp)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
