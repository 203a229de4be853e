find_package(benchmark REQUIRED)

# shardwell_benchmark(<name> MODULES <module>... [LIBRARIES <target>...]) builds build/bench/<name>.
function(shardwell_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 bench "" "" "MODULES;LIBRARIES")
  add_executable(bench_${name} ${name}.cpp)
  shardwell_link_modules(bench_${name} ${bench_MODULES})
  target_link_libraries(bench_${name} PRIVATE ${bench_LIBRARIES})
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endfunction()

shardwell_benchmark(optimizer MODULES store LIBRARIES benchmark::benchmark)
shardwell_benchmark(transfer MODULES runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(checkpoint MODULES runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(colocated MODULES runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(projection MODULES protocol)
shardwell_benchmark(idle MODULES runtime)
shardwell_benchmark(floor MODULES train runtime LIBRARIES shardwell_eigen shardwell_mpi)
shardwell_benchmark(sparse MODULES train runtime LIBRARIES shardwell_eigen)
shardwell_benchmark(csv MODULES data LIBRARIES shardwell_eigen)
shardwell_benchmark(table_memory MODULES runtime)
shardwell_benchmark(gpu_optimizer MODULES store)
if(SHARDWELL_HAS_NCCL)
  shardwell_benchmark(gpu_transfer MODULES runtime LIBRARIES shardwell_mpi shardwell_cuda_headers)
  add_custom_target(gpu_check_programs DEPENDS shardwell shardwell_command gpu_tests job_tests
    emulator bench_gpu_optimizer bench_gpu_transfer)
else()
  add_custom_target(gpu_check_programs
    COMMAND ${CMAKE_COMMAND} -E echo "The GPU checks need nvcc and nccl.h. Set NCCL_HOME"
    COMMAND ${CMAKE_COMMAND} -E false)
endif()
