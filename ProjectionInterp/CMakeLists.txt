file(GLOB module_library CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ProjectionInterpLib/*.py)
file(GLOB module_resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  Resources/Icons/*.png Resources/UI/*.ui
  )

slicerMacroBuildScriptedModule(
  NAME ProjectionInterp
  SCRIPTS ProjectionInterp.py ${module_library}
  RESOURCES ${module_resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ProjectionInterp.py)
endif()
