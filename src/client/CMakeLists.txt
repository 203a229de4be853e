shardwell_module(client USES wire)
