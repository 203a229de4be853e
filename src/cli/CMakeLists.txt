shardwell_module(cli
  USES train export serving runtime
  LIBRARIES cxxopts::cxxopts nlohmann_json::nlohmann_json shardwell_eigen)
target_compile_definitions(shardwell_cli PRIVATE CXXOPTS_NO_REGEX)

add_executable(shardwell_command)
# The libparquet of Arrow's wheel exports an OpenSSL of its own. The system's must come before it.
target_link_options(shardwell_command PRIVATE
  "LINKER:--push-state,--no-as-needed,${OPENSSL_CRYPTO_LIBRARY},--pop-state")
shardwell_link_modules(shardwell_command cli)
set_target_properties(shardwell_command PROPERTIES
  OUTPUT_NAME shardwell INSTALL_RPATH_USE_LINK_PATH ON)
