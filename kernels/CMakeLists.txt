shardwell_module(kernels LIBRARIES shardwell_highway)
# Highway has each file include itself.
set_target_properties(shardwell_kernels PROPERTIES UNITY_BUILD OFF)
