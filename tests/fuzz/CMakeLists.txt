add_library(shardwell_fuzz_targets OBJECT
  data_targets.cpp launch_targets.cpp serving_targets.cpp stored_targets.cpp target.cpp wire_targets.cpp)
target_link_libraries(shardwell_fuzz_targets PRIVATE shardwell_test_flags fmt::fmt shardwell_eigen)
target_compile_definitions(shardwell_fuzz_targets PRIVATE
  SHARDWELL_SAMPLES="${PROJECT_SOURCE_DIR}/tests/samples")

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  shardwell_test_program(fuzzer SOURCES libfuzzer.cpp MODULES serving runtime
    LIBRARIES shardwell_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

shardwell_test_program(fuzz_replay SOURCES replay_test.cpp MODULES serving runtime
  LIBRARIES GTest::gtest_main shardwell_fuzz_targets)
shardwell_test(fuzz_replay fuzz_replay --gtest_brief=1)
set_tests_properties(fuzz_replay PROPERTIES LABELS quick)
