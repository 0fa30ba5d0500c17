# Finds nvcc. Sets TREERING_HAS_CUDA and, with it, two targets:
#   treering_cuda_headers  for code that calls the CUDA runtime
#   treering_cudart        the runtime itself
# Only programs and modules link the runtime, so the tests can link the same objects to another.
set(TREERING_CUDA AUTO CACHE STRING "Build the GPU trainer: ON, OFF, or AUTO for where nvcc is")
set(TREERING_HAS_CUDA OFF)
if(NOT TREERING_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(toolkit /usr/local/cuda)
  if(DEFINED ENV{CUDA_HOME})
    set(toolkit $ENV{CUDA_HOME})
  endif()
  # The last two are where `make cuda` puts it.
  find_program(on_path nvcc NO_CACHE)
  foreach(nvcc ${on_path} ${toolkit}/bin/nvcc $ENV{VENV}/cuda/bin/nvcc ${PROJECT_SOURCE_DIR}/.venv/cuda/bin/nvcc)
    execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE about ERROR_QUIET)
    if(about MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 13)
      set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "CUDA compiler" FORCE)
      break()
    endif()
  endforeach()
  if(NOT CMAKE_CUDA_COMPILER)
    if(NOT TREERING_CUDA STREQUAL AUTO)
      message(FATAL_ERROR
        "nvcc 13 or later is missing. `make cuda` installs it; -DTREERING_CUDA=OFF does without.")
    endif()
    message(STATUS "There is no nvcc 13 or later, so the GPU trainer and its tests are left out")
    return()
  endif()
endif()

# `native` fails on a machine without a GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "GPU architectures, as in 75;80;90")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is of CUDA ${CMAKE_CUDA_COMPILER_VERSION}, but 13 is "
    "needed. Unset CUDACXX, remove the build folder, and run `make cuda`.")
endif()
set(TREERING_HAS_CUDA ON)

# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# The shared arithmetic is constexpr, and must round as it does on the host. The PTX stays
# uncompressed so that the tests can read and run it.
string(APPEND CMAKE_CUDA_FLAGS
  " --expt-relaxed-constexpr -fmad=false -ftz=false -prec-div=true -prec-sqrt=true"
  " --compress-mode=none -Xcompiler=-ffp-contract=off,-Wall,-Wextra")
if(TREERING_WERROR)
  string(APPEND CMAKE_CUDA_FLAGS " -Werror=all-warnings")
endif()

add_library(treering_cuda_headers INTERFACE)
target_include_directories(treering_cuda_headers SYSTEM
  INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})

# Linked statically, it starts on a machine with no driver.
find_library(TREERING_CUDART cudart_static REQUIRED
  HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib)
add_library(treering_cudart STATIC IMPORTED)
set_target_properties(treering_cudart PROPERTIES IMPORTED_LOCATION ${TREERING_CUDART})
target_link_libraries(treering_cudart INTERFACE Threads::Threads ${CMAKE_DL_LIBS} rt)
# The linker may meet it before the libraries that call it.
target_link_options(treering_cudart INTERFACE LINKER:--undefined=cudaGetDeviceCount)
