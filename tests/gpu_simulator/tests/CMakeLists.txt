# These hold on a real GPU too, where treering-cuda-tests runs them.
file(GLOB portable_sources CONFIGURE_DEPENDS portable/*.cu)
add_executable(treering-cuda-tests ${portable_sources})
target_include_directories(treering-cuda-tests PRIVATE ../.. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(treering-cuda-tests PRIVATE treering_cudart GTest::gtest_main)
treering_simulate(treering-cuda-tests)
foreach(seed 1 2 3)
  add_test(NAME CudaConformance.Seed${seed} COMMAND treering-cuda-tests-simulated)
  set_tests_properties(CudaConformance.Seed${seed} PROPERTIES TIMEOUT 600
    ENVIRONMENT "TREERING_SIMULATED_SEED=${seed};CUDA_VISIBLE_DEVICES=0")
endforeach()

# These test the simulator itself.
add_executable(treering-simulator-tests
  controls_test.cu host_bugs_test.cc kernel_bugs_test.cu nccl_processes_test.cc nccl_rules_test.cc
  kernel_counts_test.cu runtime_test.cu support.cc)
target_link_libraries(treering-simulator-tests
  PRIVATE gpu_simulator simulated_nccl GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_options(treering-simulator-tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
gtest_discover_tests(treering-simulator-tests TEST_PREFIX Simulator. DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 600)

add_executable(treering-simulator-speed speed.cu)
target_include_directories(treering-simulator-speed PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(treering-simulator-speed PRIVATE gpu_simulator)
set_target_properties(treering-simulator-tests treering-simulator-speed PROPERTIES CUDA_ARCHITECTURES 90)
