# libFuzzer targets, which the `fuzz` preset builds with Clang. Other builds only know how to compile
# them, which is all that clang-tidy needs.
add_custom_target(treering-fuzzers)

function(treering_fuzzer name)
  set(target treering-fuzz-${name})
  if(TREERING_SANITIZE MATCHES fuzzer)
    add_executable(${target} ${name}_fuzzer.cc)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
  endif()
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(treering-fuzzers ${target})
endfunction()

treering_fuzzer(table treering_formats)
treering_fuzzer(libsvm treering_formats)
treering_fuzzer(model treering_serve_host nlohmann_json::nlohmann_json)
treering_fuzzer(wire treering_tracker_server treering_fuzzed_parts)
treering_fuzzer(checkpoint treering_fuzzed_parts nlohmann_json::nlohmann_json)

# The last two use a small part of a high layer. Linking that layer would build the whole trainer.
file(GLOB parts CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/collective/membership.cc ${PROJECT_SOURCE_DIR}/src/collective/job_archive.cc
  ${PROJECT_SOURCE_DIR}/src/train/checkpoints/*.cc)
add_library(treering_fuzzed_parts STATIC EXCLUDE_FROM_ALL ${parts})
target_link_libraries(treering_fuzzed_parts PUBLIC treering_serve_host)
set_target_properties(treering_fuzzed_parts PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
