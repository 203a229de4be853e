shardwell_module(server USES checkpoint)
