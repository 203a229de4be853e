#include <gtest/gtest.h>
#include <mpi.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "tests/job/layouts.h"

// With --serialized, MPI starts below MPI_THREAD_MULTIPLE, as many programs start it. With
// --gpu, every rank needs a GPU of its own.
int main(int argc, char** argv) {
  const std::span arguments(argv, argv + argc);
  const bool serialized = std::ranges::count(arguments, std::string_view("--serialized")) > 0;
  shardwell::test::uses_gpus = std::ranges::count(arguments, std::string_view("--gpu")) > 0;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, serialized ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE,
                  &provided);
  GTEST_FLAG_SET(brief, true);
  ::testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
