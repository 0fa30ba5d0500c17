# The Python module once more, for the interpreter of the machine that jenkins/gpu-bundle.sh packs
# for. Only the bindings and nanobind are compiled again. The results go to build/other-python.
set(TREERING_OTHER_PYTHON "" CACHE FILEPATH "Another interpreter to build the Python module for")
if(NOT TREERING_OTHER_PYTHON OR NOT TARGET treering-python)
  return()
endif()

execute_process(
  COMMAND ${TREERING_OTHER_PYTHON} -c
    "import sysconfig as s; print(s.get_path('include'), s.get_config_var('EXT_SUFFIX'), sep=';')"
  OUTPUT_VARIABLE about OUTPUT_STRIP_TRAILING_WHITESPACE)
list(POP_FRONT about headers suffix)
if(NOT EXISTS "${headers}/Python.h")
  message(FATAL_ERROR "${TREERING_OTHER_PYTHON} does not run, or lacks its headers. Install them, "
    "or configure with -DTREERING_OTHER_PYTHON= to do without.")
endif()

get_target_property(sources treering-python SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^[^/]")
get_target_property(libraries treering-python LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "^(nanobind|Python::)")

add_library(treering-other-python MODULE EXCLUDE_FROM_ALL ${sources} ${NB_DIR}/src/nb_combined.cpp)
target_include_directories(treering-other-python SYSTEM
  PRIVATE ${headers} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
# The first module's build has already shown any warnings.
target_compile_options(treering-other-python PRIVATE -w -fno-strict-aliasing -fvisibility=hidden)
target_link_libraries(treering-other-python PRIVATE ${libraries})
keep_to_itself(treering-other-python python.map)
set_target_properties(treering-other-python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX ${suffix}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other-python)
treering_simulate(treering-other-python)
set_target_properties(treering-other-python-simulated PROPERTIES EXCLUDE_FROM_ALL ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other-python/simulated)
