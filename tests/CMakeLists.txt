find_package(GTest REQUIRED)

# Tests spend their time in the product, so optimizing them would only slow the build.
add_library(shardwell_test_flags INTERFACE)
target_link_libraries(shardwell_test_flags INTERFACE shardwell_flags GTest::gmock)
target_compile_options(shardwell_test_flags INTERFACE $<$<CONFIG:Release>:-O1>)

# shardwell_test_program(<name> SOURCES <file>... MODULES <module>... [LIBRARIES <target>...])
function(shardwell_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;MODULES;LIBRARIES")
  add_executable(${name} ${program_SOURCES})
  shardwell_link_modules(${name} ${program_MODULES})
  target_link_libraries(${name} PRIVATE shardwell_test_flags ${program_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(compiler_flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
set(slowdown 1) # Stretches every time-out, here and in cli/.
if(compiler_flags MATCHES "-fsanitize")
  set(slowdown 5)
endif()
math(EXPR test_timeout "600 * ${slowdown}")

function(shardwell_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77)
  if(name MATCHES "ranks|hosts") # Ranks that poll slow each other down by far more than half.
    set_tests_properties(${name} PROPERTIES PROCESSORS 2)
  endif()
endfunction()

function(shardwell_skipped_test name reason)
  shardwell_test(${name} ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

add_library(shardwell_sequential OBJECT support/plain_table.cpp support/sequential.cpp)
target_link_libraries(shardwell_sequential PRIVATE shardwell_flags)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
shardwell_test_program(unit_tests SOURCES ${unit_sources} sim/memory_files.cpp MODULES train runtime
  LIBRARIES GTest::gtest_main shardwell_arrow shardwell_eigen shardwell_highway shardwell_xxhash)
shardwell_test(unit unit_tests --gtest_brief=1)

file(GLOB sim_sources CONFIGURE_DEPENDS sim/*.cpp)
shardwell_test_program(simulator SOURCES ${sim_sources} MODULES protocol
  LIBRARIES GTest::gtest_main shardwell_sequential)
if(compiler_flags MATCHES "-fsanitize=thread")
  shardwell_skipped_test(simulator "it has one thread, so the thread sanitizer only slows it down")
else()
  shardwell_test(simulator simulator)
endif()

add_subdirectory(fuzz)

set(mpirun ${PROJECT_SOURCE_DIR}/scripts/mpirun-here)
set(mpirun_two_hosts ${CMAKE_CURRENT_SOURCE_DIR}/support/mpirun-two-hosts.sh)

file(GLOB job_sources CONFIGURE_DEPENDS job/*.cpp)
shardwell_test_program(job_tests SOURCES ${job_sources} MODULES runtime
  LIBRARIES shardwell_sequential shardwell_mpi)
foreach(ranks IN ITEMS 1 2 3 4 6)
  shardwell_test(job.ranks_${ranks} ${mpirun} -n ${ranks} $<TARGET_FILE:job_tests>)
endforeach()
shardwell_test(job.funneled
  ${mpirun} -n 3 $<TARGET_FILE:job_tests> --funneled --gtest_filter=Funneled.*)
shardwell_test(job.two_hosts_without_get ${CMAKE_COMMAND} -E env OMPI_MCA_osc=sm
  ${mpirun_two_hosts} $<TARGET_FILE:job_tests> --gtest_filter=*_windows)
shardwell_test(job.two_hosts_with_get ${CMAKE_COMMAND} -E env OMPI_MCA_osc=^ucx
  ${mpirun_two_hosts} $<TARGET_FILE:job_tests> --serialized --gtest_filter=*_windows:Get.*)
# Over TCP, MPI_Finalize can trip an assertion in the thread sanitizer's search for deadlocks.
set_tests_properties(job.two_hosts_without_get job.two_hosts_with_get PROPERTIES
  ENVIRONMENT_MODIFICATION "TSAN_OPTIONS=string_append: detect_deadlocks=0")

if(SHARDWELL_HAS_NCCL)
  add_subdirectory(emulator)
  set(emulated ${CMAKE_COMMAND} -E env --unset=CUDA_VISIBLE_DEVICES
    LD_LIBRARY_PATH=$<TARGET_FILE_DIR:emulator>)
  file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)
  shardwell_test_program(gpu_tests SOURCES ${gpu_sources} MODULES store LIBRARIES shardwell_cuda_headers)
  shardwell_test(gpu.kernels gpu_tests)
  shardwell_test(emulated.kernels ${emulated} $<TARGET_FILE:gpu_tests>)
  foreach(ranks IN ITEMS 1 2 5)
    shardwell_test(emulated.ranks_${ranks}
      ${emulated} ${mpirun} -n ${ranks} $<TARGET_FILE:job_tests> --gpu)
  endforeach()
  set_tests_properties(emulated.ranks_5 PROPERTIES ENVIRONMENT SHARDWELL_EMULATOR_NCCL=22703)
else()
  shardwell_skipped_test(emulated "this build has no CUDA, or no NCCL")
endif()

# These link the shared library and see only its public headers, as a user's program does.
foreach(program IN ITEMS saver scenarios)
  add_executable(${program} programs/${program}.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE shardwell::shardwell)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

shardwell_test_program(rogue SOURCES programs/rogue.cpp MODULES runtime)

# A file's tests share one time-out, so split a file that takes over two minutes on idle cores.
# With -v, the log of one that timed out shows how far it came.
file(GLOB command_tests CONFIGURE_DEPENDS cli/test_*.py)
foreach(file IN LISTS command_tests)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "cli.\\1" name ${file})
  shardwell_test(${name} ${CMAKE_COMMAND} -E env
    SHARDWELL_BUILD=${PROJECT_BINARY_DIR} SHARDWELL_TEST_SLOWDOWN=${slowdown}
    ${PROJECT_SOURCE_DIR}/build/venv/bin/pytest -v -rs ${file})
endforeach()
# The longest start first, so that no core idles at the end.
set_tests_properties(simulator cli.torch_example cli.standing_restarts PROPERTIES COST 1000)

# `scripts/test -L quick` covers every module in under three minutes.
set_tests_properties(unit simulator job.ranks_3 job.two_hosts_with_get cli.compatibility
  cli.endings cli.files cli.models cli.predict cli.python cli.safety cli.serving cli.slurm cli.standing
  cli.torch
  PROPERTIES LABELS quick)
if(SHARDWELL_HAS_NCCL)
  set_tests_properties(emulated.kernels emulated.ranks_2 cli.gpu PROPERTIES LABELS quick)
endif()
