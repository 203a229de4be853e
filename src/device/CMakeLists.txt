if(NOT SHARDWELL_HAS_CUDA)
  shardwell_module(device WITHOUT cublas.cpp cuda_driver.cpp cuda_module.cpp
    USES kernels LIBRARIES ${CMAKE_DL_LIBS})
  return()
endif()

shardwell_module(device WITHOUT no_cuda.cpp USES kernels
  LIBRARIES shardwell_cuda_headers ${CMAKE_DL_LIBS})

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/module.fatbin)
shardwell_compile_kernels(${PROJECT_SOURCE_DIR}/kernels/cuda/module.cu ${fatbin})
set_source_files_properties(cuda_module.cpp PROPERTIES
  OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS SHARDWELL_FATBIN="${fatbin}")
