# A stand-in CUDA runtime and NCCL. See docs/simulator.md.

function(simulator_sources target)
  list(TRANSFORM ARGN APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC treering_cuda_headers PRIVATE fmt::fmt Threads::Threads)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# It checks every access itself, and would be many times slower in a debug or sanitized build.
add_library(gpu_interpreter OBJECT)
simulator_sources(gpu_interpreter ptx interpreter)
target_compile_options(gpu_interpreter PRIVATE
  -O3 -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -fvisibility=hidden)

add_library(gpu_simulator SHARED $<TARGET_OBJECTS:gpu_interpreter>)
simulator_sources(gpu_simulator base runtime)
set_target_properties(gpu_simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The simulator loads this with itself, so dlopen("libnccl.so.2") finds it by its soname, and no
# other program looks in its folder. It gets its undefined symbols from the simulator. An RPATH,
# unlike a RUNPATH, wins over a real NCCL in LD_LIBRARY_PATH.
add_library(simulated_nccl SHARED)
simulator_sources(simulated_nccl nccl)
set_target_properties(simulated_nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated)
target_link_libraries(gpu_simulator PRIVATE simulated_nccl)
target_link_options(gpu_simulator PRIVATE LINKER:--no-as-needed,--disable-new-dtags)

# Makes <target>-simulated from the object files and libraries of a linked target, with the
# simulator in place of treering_cudart. Call it once the target's libraries are all named.
function(treering_simulate target)
  set(twin ${target}-simulated)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(${twin} $<TARGET_OBJECTS:${target}>)
  elseif(type STREQUAL MODULE_LIBRARY)
    # Python finds a module's entry point by its file's name, so the twin differs by its folder.
    add_library(${twin} MODULE $<TARGET_OBJECTS:${target}>)
    set_target_properties(${twin} PROPERTIES
      OUTPUT_NAME $<TARGET_FILE_BASE_NAME:${target}>
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated)
  elseif(type STREQUAL SHARED_LIBRARY)
    # With the same soname, it can take the place of the real one in a program that is already built.
    add_library(${twin} SHARED $<TARGET_OBJECTS:${target}>)
    get_target_property(name ${target} OUTPUT_NAME)
    set_target_properties(${twin} PROPERTIES
      OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated/lib)
  else()
    message(FATAL_ERROR "${target} is not a program, a module or a shared library")
  endif()
  foreach(property PREFIX SUFFIX SOVERSION LINK_OPTIONS LINK_DIRECTORIES LINK_LIBRARIES)
    get_property(is_set TARGET ${target} PROPERTY ${property} SET)
    if(is_set)
      get_property(value TARGET ${target} PROPERTY ${property})
      list(REMOVE_ITEM value treering_cudart)
      set_property(TARGET ${twin} PROPERTY ${property} "${value}")
    endif()
  endforeach()
  set_target_properties(${twin} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(${twin} PRIVATE LINKER:--no-as-needed)  # it may come before its callers
  target_link_libraries(${twin} PRIVATE gpu_simulator Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

add_subdirectory(tests)
