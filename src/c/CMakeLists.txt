shardwell_module(c)
