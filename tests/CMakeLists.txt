include(GoogleTest)

add_library(treering_job_support STATIC unit/support.cc)
target_link_libraries(treering_job_support
  PUBLIC treering_cluster GTest::gtest_main)
target_include_directories(treering_job_support PUBLIC .)
target_compile_options(treering_job_support PUBLIC -O1)

add_library(treering_test_support STATIC unit/problem.cc)
target_link_libraries(treering_test_support PUBLIC treering_train treering_job_support)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cc)
add_executable(treering-tests ${unit_sources} unit/naive_trainer.cc
  $<TARGET_OBJECTS:treering_treering_library> $<TARGET_OBJECTS:treering_collective_library>)
target_link_libraries(treering-tests PRIVATE treering_test_support treering_cudart ZLIB::ZLIB PkgConfig::zstd)
gtest_discover_tests(treering-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

# Apart from the rest, so that it is quick to build for ThreadSanitizer.
file(GLOB engine_sources CONFIGURE_DEPENDS engine/*_test.cc)
add_executable(treering-engine-tests ${engine_sources} ${PROJECT_SOURCE_DIR}/src/library/collective/communicator.cc)
target_link_libraries(treering-engine-tests PRIVATE treering_job_support dmlc)
gtest_discover_tests(treering-engine-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

add_subdirectory(simulation)

add_executable(treering-drill programs/drill.cc)
target_link_libraries(treering-drill PRIVATE treering::rabit)
set_target_properties(treering-drill PROPERTIES CXX_STANDARD 11)

add_subdirectory(fuzz)

# Preloaded by the system tests: to kill workers at chosen system calls, to damage what they send,
# and to take away the calls that a mounted object store lacks.
foreach(module kill_switch bit_flipper object_store)
  add_library(${module} MODULE system/${module}.cc)
  target_link_libraries(${module} PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(${module} PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE -fno-builtin)
  target_link_options(${module} PRIVATE -fno-sanitize=all)
  set_target_properties(${module} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

if(TREERING_HAS_CUDA)
  add_subdirectory(gpu_simulator)
  treering_simulate(treering)
  treering_simulate(treering_treering_library)
  add_subdirectory(gpu)
  if(TARGET treering-python)
    treering_simulate(treering-python)
    place_package(treering-python-simulated ${PROJECT_BINARY_DIR}/simulated/python)
  endif()
endif()
