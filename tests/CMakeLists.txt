include(GoogleTest)

add_library(treering_test_support STATIC unit/problem.cc unit/support.cc)
target_link_libraries(treering_test_support
  PUBLIC treering_cpu treering_gpu treering_tracker GTest::gtest_main)
target_include_directories(treering_test_support PUBLIC .)
target_compile_options(treering_test_support PUBLIC -O1)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cc)
add_executable(treering-tests ${unit_sources} unit/naive_trainer.cc)
target_link_libraries(treering-tests PRIVATE treering_test_support)
gtest_discover_tests(treering-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

# Preloaded into workers by the system tests, to kill them at chosen system calls.
add_library(kill_switch MODULE system/kill_switch.cc)
target_link_libraries(kill_switch PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(kill_switch PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(kill_switch PRIVATE -fno-sanitize=all)
set_target_properties(kill_switch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(TREERING_HAS_CUDA)
  add_subdirectory(gpu_simulator)
  treering_simulate(treering)
  add_subdirectory(gpu)
endif()
