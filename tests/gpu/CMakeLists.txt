# The installed libraries hold the real CUDA runtime. This has their code without it.
add_library(treering_public STATIC
  $<TARGET_OBJECTS:treering_treering_library> $<TARGET_OBJECTS:treering_collective_library>)
target_link_libraries(treering_public PUBLIC treering_train treering_cluster)
set_target_properties(treering_public PROPERTIES LINKER_LANGUAGE CXX)

# These hold on hardware too, where jenkins/gpu-check.sh runs them. ctest runs them on the simulator.
file(GLOB test_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(treering-gpu-tests ${test_sources})
target_link_libraries(treering-gpu-tests PRIVATE treering_test_support treering_cudart)
treering_simulate(treering-gpu-tests)
gtest_discover_tests(treering-gpu-tests-simulated DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 600 ENVIRONMENT TREERING_SIMULATED_GPUS=4)

# The same tests with the PTX that ships for GPUs before 9.0, which takes the place of the library's.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/kernels/*.cu)
add_library(treering_kernels_sm75 OBJECT ${kernel_sources} ${PROJECT_SOURCE_DIR}/src/gpu/cuda/inventory.cc)
target_compile_definitions(treering_kernels_sm75 PRIVATE TREERING_MACHINE_CODE= TREERING_PTX=75)
target_link_libraries(treering_kernels_sm75 PRIVATE treering_learn treering_cuda_headers)
set_target_properties(treering_kernels_sm75 PROPERTIES CUDA_ARCHITECTURES 75-virtual)
add_executable(treering-gpu-tests-sm75
  $<TARGET_OBJECTS:treering-gpu-tests> $<TARGET_OBJECTS:treering_kernels_sm75>)
target_link_libraries(treering-gpu-tests-sm75 PRIVATE treering_test_support gpu_simulator)
target_link_options(treering-gpu-tests-sm75 PRIVATE LINKER:--no-as-needed)
set_target_properties(treering-gpu-tests-sm75 PROPERTIES LINKER_LANGUAGE CXX)

function(test_as gpu capability multiprocessors shared_memory filter)
  set(machine GPUS=4 CAPABILITY=${capability} MULTIPROCESSORS=${multiprocessors} SHARED_MEMORY=${shared_memory})
  list(TRANSFORM machine PREPEND TREERING_SIMULATED_)
  add_test(NAME GpuAs${gpu} COMMAND treering-gpu-tests-sm75 --gtest_filter=${filter})
  set_tests_properties(GpuAs${gpu} PROPERTIES
    TIMEOUT 600 ENVIRONMENT "${machine}" FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()
test_as(T4 75 40 65536 *EveryObjective*:*PanelsOfEveryShape*:*ManyCategories*:*ShapValues*:*TilesOfEveryShape*)
test_as(L4 89 58 101376 *AcrossTiles*)

# These need the counts that only the simulator keeps.
file(GLOB cost_sources CONFIGURE_DEPENDS *_cost.cc)
add_executable(treering-gpu-cost-tests ${cost_sources} current_device.cc)
target_link_libraries(treering-gpu-cost-tests PRIVATE treering_public treering_test_support gpu_simulator)
target_link_options(treering-gpu-cost-tests PRIVATE LINKER:--no-as-needed)
gtest_discover_tests(treering-gpu-cost-tests DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 600 ENVIRONMENT TREERING_SIMULATED_GPUS=4)

add_library(one_gpu_nccl MODULE one_gpu_nccl.cc)
target_include_directories(one_gpu_nccl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(one_gpu_nccl PRIVATE treering_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(one_gpu_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(treering-example-gpu-allreduce ${PROJECT_SOURCE_DIR}/examples/gpu_allreduce.cc)
target_link_libraries(treering-example-gpu-allreduce PRIVATE treering_public treering_cudart)
treering_simulate(treering-example-gpu-allreduce)

# Compiled here too, so that it keeps up with the interface.
file(GLOB absent_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/absent/*.cc)
add_library(treering_gpu_absent OBJECT ${absent_sources})
target_link_libraries(treering_gpu_absent PRIVATE treering_learn)
