find_package(benchmark REQUIRED)

# shardwell_benchmark(<name> ROOMS <room>... [LIBRARIES <target>...]) builds build/bench/<name>.
function(shardwell_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 bench "" "" "ROOMS;LIBRARIES")
  add_executable(bench_${name} ${name}.cpp)
  shardwell_link_rooms(bench_${name} ${bench_ROOMS})
  target_link_libraries(bench_${name} PRIVATE ${bench_LIBRARIES})
  set_target_properties(bench_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endfunction()

shardwell_benchmark(optimizer ROOMS store LIBRARIES benchmark::benchmark)
shardwell_benchmark(transfer ROOMS runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(checkpoint ROOMS runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(colocated ROOMS runtime LIBRARIES shardwell_mpi)
shardwell_benchmark(projection ROOMS protocol)
shardwell_benchmark(idle ROOMS runtime)
shardwell_benchmark(floor ROOMS train runtime LIBRARIES shardwell_eigen shardwell_mpi)
shardwell_benchmark(sparse ROOMS train runtime LIBRARIES shardwell_eigen)
shardwell_benchmark(csv ROOMS data LIBRARIES shardwell_eigen)
shardwell_benchmark(table_memory ROOMS runtime)
shardwell_benchmark(gpu_optimizer ROOMS store)
if(SHARDWELL_HAS_NCCL)
  shardwell_benchmark(gpu_transfer ROOMS runtime LIBRARIES shardwell_mpi shardwell_cuda_headers)
  add_custom_target(gpu_check_programs DEPENDS shardwell shardwell_command gpu_tests job_tests
    emulator bench_gpu_optimizer bench_gpu_transfer)
else()
  add_custom_target(gpu_check_programs
    COMMAND ${CMAKE_COMMAND} -E echo "The GPU checks need nvcc and nccl.h. Set NCCL_HOME"
    COMMAND ${CMAKE_COMMAND} -E false)
endif()
