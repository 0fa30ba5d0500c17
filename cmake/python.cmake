# The Python package. In a build tree, build/python holds its native module and links to its source.
set(TREERING_PYTHON AUTO CACHE STRING "Build the Python package: ON, OFF, or AUTO for where nanobind is")
if(NOT TREERING_PYTHON)
  return()
endif()

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(NOT TREERING_PYTHON STREQUAL AUTO)
    message(FATAL_ERROR "nanobind or Python's headers are missing. On Debian and Ubuntu, run:\n"
      "  apt-get install python3-dev && pip install nanobind")
  endif()
  message(STATUS "There is no nanobind, so the Python package is left out")
  return()
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS python-package/src/*.cc)
nanobind_add_module(treering-python NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  ${binding_sources} src/library/collective/communicator.cc)
target_compile_options(nanobind-static PRIVATE -w)
# GCC 12 gives false warnings of this kind in nanobind's casters.
target_compile_options(treering-python PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(treering-python PRIVATE treering_train treering_cluster treering_cudart dmlc)
keep_to_itself(treering-python python.map)
set_target_properties(treering-python PROPERTIES OUTPUT_NAME _core)

function(place_package module folder)
  set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/treering)
  set(source ${PROJECT_SOURCE_DIR}/python-package/treering)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*.py ${source}/py.typed)
  file(GLOB_RECURSE stale ${folder}/treering/*.py)
  file(REMOVE ${stale} ${folder}/treering/py.typed)
  file(MAKE_DIRECTORY ${folder}/treering)
  file(RELATIVE_PATH to_arrow ${folder}/treering ${arrow_folder})
  file(CREATE_LINK ${to_arrow} ${folder}/treering/treering-arrow SYMBOLIC)
  foreach(name ${names})
    cmake_path(GET name PARENT_PATH package)
    file(MAKE_DIRECTORY ${folder}/treering/${package})
    file(CREATE_LINK ${source}/${name} ${folder}/treering/${name} SYMBOLIC)
  endforeach()
endfunction()
place_package(treering-python ${PROJECT_BINARY_DIR}/python)

set(stub ${PROJECT_BINARY_DIR}/python/treering/_core.pyi)
add_custom_target(treering-stub
  COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen -q -P -m _core -o ${stub}
    -i ${PROJECT_BINARY_DIR}/python/treering
  DEPENDS treering-python)

# Under pip. The commands are the real ones, so that a worker starts no Python that it does not need.
if(SKBUILD)
  install(TARGETS treering-python LIBRARY DESTINATION treering COMPONENT python)
  install(FILES ${stub} DESTINATION treering COMPONENT python)
  install(TARGETS treering RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(PROGRAMS tracker/dmlc-submit DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  if(TREERING_NOTICES)  # from scripts/build-wheel
    install(DIRECTORY ${TREERING_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party
      COMPONENT python)
  endif()
endif()
