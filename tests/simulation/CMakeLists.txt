file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(treering_simulation OBJECT ${sources})
target_link_libraries(treering_simulation PUBLIC treering_test_support treering_cudart)

add_executable(treering-simulation)
target_link_libraries(treering-simulation PRIVATE treering_simulation)
gtest_discover_tests(treering-simulation DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

# The same program, with copies of some product files in which TREERING_PLANTED turns on a bug. Each
# test passes if the simulation names a seed that fails.
add_executable(treering-simulation-planted)
target_link_libraries(treering-simulation-planted PRIVATE treering_simulation)

function(plant name file right wrong)
  set(original ${PROJECT_SOURCE_DIR}/src/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(REPLACE "${right}" "${wrong}" changed "${text}")
  if(changed STREQUAL text)
    message(SEND_ERROR "${file} no longer has `${right}`. Plant the bug ${name} elsewhere.")
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  file(GENERATE OUTPUT ${copy} CONTENT "#include \"base/system.h\"
static const bool kPlanted = treering::environment_variable(\"TREERING_PLANTED\") == \"${name}\";
${changed}")
  target_sources(treering-simulation-planted PRIVATE ${copy})
  add_test(NAME Simulation.Catches.${name}
    COMMAND treering-simulation-planted --gtest_filter=Simulation.EveryJob*)
  set_tests_properties(Simulation.Catches.${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "TREERING_PLANTED=${name};TREERING_SEEDS=10000"
    PASS_REGULAR_EXPRESSION TREERING_FIRST_SEED=)
endfunction()

plant(a-session-that-rejoins-its-broken-generation collective/session.cc
  "await_assignment(assignment_.generation,"
  "await_assignment(kPlanted ? 0 : assignment_.generation,")
# It shows in about one seed of 500, where a break falls between two ranks' ends of a checkpoint.
plant(a-checkpoint-that-is-staged-too-late collective/replay.cc
  "history.stage(std::move(next));\n    group.barrier(Call::kCheckpoint);"
  "if (kPlanted) group.barrier(Call::kCheckpoint);
   history.stage(std::move(next));
   if (!kPlanted) group.barrier(Call::kCheckpoint);")
plant(a-checksum-that-is-not-compared net/checked_link.cc
  "!= header.checksum" "!= header.checksum && !kPlanted")
