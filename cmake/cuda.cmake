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

option(TREERING_ALL_GPUS "Compile the kernels for every current GPU, and not only for 9.0" ON)
set(for_all_gpus OFF)
# A build folder may hold a default that an earlier configuration cached, and that nobody chose.
get_property(origin CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
if(origin STREQUAL "GPU architectures, as in 75;80;90" AND CMAKE_CUDA_ARCHITECTURES STREQUAL 90)
  unset(CMAKE_CUDA_ARCHITECTURES CACHE)
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 90)  # `native` fails on a machine without a GPU
  set(for_all_gpus ${TREERING_ALL_GPUS})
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

# The shared arithmetic is constexpr, and must round as it does on the host.
string(APPEND CMAKE_CUDA_FLAGS
  " --expt-relaxed-constexpr -fmad=false -ftz=false -prec-div=true -prec-sqrt=true"
  " -Xcompiler=-ffp-contract=off,-Wall,-Wextra")
if(TREERING_WERROR)
  string(APPEND CMAKE_CUDA_FLAGS " -Werror=all-warnings")
endif()

# Five kinds of machine code come from two kinds of PTX. The C++ front end, which is the slow part of
# nvcc, then runs only twice, and the simulator can run all the PTX that ships. CMake's own list
# cannot say this, so it is turned off, except for targets that set their own.
set(TREERING_MACHINE_CODE 75 80 90 100 120)
set(TREERING_PTX 90)
if(for_all_gpus)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(applies "$<AND:$<COMPILE_LANGUAGE:CUDA>,$<STREQUAL:$<TARGET_PROPERTY:CUDA_ARCHITECTURES>,OFF>>")
  add_compile_options(
    "$<${applies}:-gencode=arch=compute_75,code=[sm_75,sm_80]>"
    "$<${applies}:-gencode=arch=compute_90,code=[sm_90,sm_100,sm_120,compute_90]>")
else()
  # The lists say which GPUs the program will try. A word such as `all` leaves them as they are.
  string(REPLACE native "${CMAKE_CUDA_ARCHITECTURES_NATIVE}" chosen "${CMAKE_CUDA_ARCHITECTURES}")
  if(chosen MATCHES "^[0-9]")
    set(TREERING_MACHINE_CODE ${chosen})
    set(TREERING_PTX ${chosen})
    list(FILTER TREERING_MACHINE_CODE EXCLUDE REGEX virtual)
    list(FILTER TREERING_PTX EXCLUDE REGEX real)
  endif()
endif()
foreach(list TREERING_MACHINE_CODE TREERING_PTX)
  string(REGEX MATCHALL "[0-9]+" numbers "${${list}}")
  list(JOIN numbers , numbers)
  set_property(SOURCE src/gpu/cuda/inventory.cc APPEND PROPERTY COMPILE_DEFINITIONS ${list}=${numbers})
endforeach()

# The tests read and run the PTX, so only a large build without them is compressed.
if(for_all_gpus AND NOT BUILD_TESTING)
  string(APPEND CMAKE_CUDA_FLAGS " --compress-mode=size")
else()
  string(APPEND CMAKE_CUDA_FLAGS " --compress-mode=none")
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
