shardwell_module(protocol USES client server)
