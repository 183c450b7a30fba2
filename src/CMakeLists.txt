# The engine installs beside the modules, where both they and the worker find it.
file(GLOB_RECURSE engine_scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" igrt/*.py)
file(GLOB_RECURSE engine_resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  igrt/*.css igrt/*.html igrt/*.js igrt/*.json igrt/*.md igrt/*.safetensors igrt/*.typed igrt/*.ui
  )

ctkMacroCompilePythonScript(
  TARGET_NAME IGRTEngine
  SCRIPTS "${engine_scripts}"
  RESOURCES "${engine_resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )
