shardwell_module(cli
  USES train export serving runtime
  LIBRARIES cxxopts::cxxopts nlohmann_json::nlohmann_json shardwell_eigen)
target_compile_definitions(shardwell_cli PRIVATE CXXOPTS_NO_REGEX)

add_executable(shardwell_command)
shardwell_link_modules(shardwell_command cli)
set_target_properties(shardwell_command PROPERTIES
  OUTPUT_NAME shardwell INSTALL_RPATH_USE_LINK_PATH ON)
