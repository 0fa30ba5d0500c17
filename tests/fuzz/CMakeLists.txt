# Only so that the targets keep compiling, and are linted. `tests/fuzz/run` builds the real ones.
file(GLOB fuzzer_sources CONFIGURE_DEPENDS *_fuzzer.cc)
add_library(treering_fuzzers OBJECT ${fuzzer_sources})
target_link_libraries(treering_fuzzers
  PRIVATE treering_learn treering_tracker_server nlohmann_json::nlohmann_json)
target_compile_options(treering_fuzzers PRIVATE -O0)
