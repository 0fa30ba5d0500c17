# Only so that the target keeps compiling, and is linted. `tests/fuzz/run` builds the real one.
add_library(treering_wire_fuzzer OBJECT wire_fuzzer.cc)
target_link_libraries(treering_wire_fuzzer PRIVATE treering_collective treering_tracker)
target_compile_options(treering_wire_fuzzer PRIVATE -O0)
