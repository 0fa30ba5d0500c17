cmake_minimum_required(VERSION 3.22)

find_program(CCACHE_PROGRAM ccache)
foreach(launcher CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LAUNCHER)
  if(CCACHE_PROGRAM AND NOT DEFINED ${launcher})
    # Python sets a locale where there is none, so a build by pip would share nothing with others.
    set(${launcher} env CCACHE_SLOPPINESS=locale ${CCACHE_PROGRAM})
  endif()
endforeach()

project(treering VERSION 0.1.0 LANGUAGES CXX)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(TREERING_WERROR "Treat warnings as errors" OFF)
set(TREERING_SANITIZE "" CACHE STRING "Sanitizers, as in -fsanitize=")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)  # so that the GPU check can be moved

set(venv ${PROJECT_SOURCE_DIR}/.venv)
if(DEFINED ENV{VENV})
  set(venv $ENV{VENV})
endif()
if(NOT Python_EXECUTABLE AND EXISTS ${venv}/bin/python3)
  set(Python_EXECUTABLE ${venv}/bin/python3)
endif()

include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)

function(add_cxx_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${ARGN}>")
endfunction()

# Equal bytes need every operation rounded as written: no fused multiply-add, and no fast-math from
# the caller's flags. Dropping traps and errno changes no value, and lets loops vectorise.
add_cxx_options(-fno-fast-math -ffp-contract=off -fno-trapping-math -fno-math-errno)
add_cxx_options(-fno-semantic-interposition)
add_cxx_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_cxx_options(-Wno-restrict)  # it fires inside std::string's own operator+
endif()
# This drops libfmt and libhwy, of which we use only the headers.
add_link_options(LINKER:--as-needed)
if(TREERING_WERROR)
  add_cxx_options(-Werror)
endif()
if(TREERING_SANITIZE)
  add_cxx_options(-fsanitize=${TREERING_SANITIZE} -fno-sanitize-recover=all)
  # Instrumented code draws false warnings of this kind from GCC.
  add_cxx_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # ThreadSanitizer does not model the fences in Asio, which guard nothing of ours.
  add_cxx_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TREERING_SANITIZE})
endif()

# Each layer is a library, and may include only those that it links. `patterns` match its sources.
function(treering_layer name patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(treering_${name} STATIC ${sources})
  target_link_libraries(treering_${name} ${ARGN})
endfunction()

# A shared object exports only what its version script in cmake/ lists. It is never unloaded, since
# its idle threads outlive every call.
function(keep_to_itself target script)
  set(script ${PROJECT_SOURCE_DIR}/cmake/${script})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL,--version-script,${script},-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

treering_layer(base src/base/*.cc
  PUBLIC fmt::fmt Threads::Threads PRIVATE PkgConfig::sodium PkgConfig::xxhash utfcpp)
target_include_directories(treering_base PUBLIC include src)
string(JOIN ", " build_options
  "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" ${CMAKE_BUILD_TYPE} ${TREERING_SANITIZE})
set_property(SOURCE src/base/system.cc PROPERTY COMPILE_DEFINITIONS
  TREERING_VERSION="${PROJECT_VERSION}" TREERING_BUILD_OPTIONS="${build_options}")
treering_layer(io src/io/*.cc PUBLIC treering_base PRIVATE ZLIB::ZLIB PkgConfig::zstd ${CMAKE_DL_LIBS})
target_include_directories(treering_io SYSTEM PRIVATE ${isal_INCLUDE_DIRS})
include(cmake/arrow.cmake)
treering_layer(net src/net/*.cc PUBLIC treering_io PRIVATE asio PkgConfig::ssl PkgConfig::sodium)
treering_layer(collective src/collective/*.cc PUBLIC treering_net)
treering_layer(tracker_server tracker/server/*.cc PUBLIC treering_net)
target_include_directories(treering_tracker_server PUBLIC .)
treering_layer(tracker_launch tracker/launch/*.cc PUBLIC treering_tracker_server)
treering_layer(cluster src/cluster/*.cc PUBLIC treering_collective treering_tracker_launch)
treering_layer(formats "src/formats/*.cc;src/formats/*/*.cc" PUBLIC treering_io
  PRIVATE fast_float nlohmann_json::nlohmann_json)
treering_layer(dataset "src/dataset/*.cc;src/dataset/*/*.cc"
  PUBLIC treering_formats treering_collective)
treering_layer(binning src/binning/*.cc PUBLIC treering_dataset)
treering_layer(model src/model/*.cc PUBLIC treering_io PRIVATE nlohmann_json::nlohmann_json)
treering_layer(serve_host src/serve/host/*.cc PUBLIC treering_model)
treering_layer(learn "src/learn/*.cc;src/learn/*/*.cc"
  PUBLIC treering_binning treering_serve_host PRIVATE nlohmann_json::nlohmann_json)
treering_layer(cpu src/cpu/*.cc PUBLIC treering_learn PRIVATE PkgConfig::highway)

treering_layer(gpu src/gpu/*.cc PUBLIC treering_learn)
if(TREERING_HAS_CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS src/gpu/cuda/*.cc src/gpu/kernels/*.cu)
  target_link_libraries(treering_gpu PUBLIC treering_cuda_headers PRIVATE ${CMAKE_DL_LIBS})
else()
  file(GLOB gpu_sources CONFIGURE_DEPENDS src/gpu/absent/*.cc)
  add_library(treering_cudart INTERFACE)
endif()
target_sources(treering_gpu PRIVATE ${gpu_sources})

treering_layer(serve src/serve/*.cc PUBLIC treering_gpu)
treering_layer(train "src/train/*.cc;src/train/*/*.cc"
  PUBLIC treering_cpu treering_serve PRIVATE nlohmann_json::nlohmann_json)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cc src/cli/*/*.cc)
add_executable(treering ${cli_sources})
target_link_libraries(treering
  PRIVATE treering_train treering_cudart treering_cluster
  CLI11::CLI11 nlohmann_json::nlohmann_json)

include(GNUInstallDirs)
install(TARGETS treering)
install(PROGRAMS tracker/dmlc-submit TYPE BIN)
install(DIRECTORY python-package/treering/submit DESTINATION share/treering PATTERN __pycache__ EXCLUDE)
include(cmake/libraries.cmake)
include(cmake/python.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
endif()
