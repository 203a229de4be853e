shardwell_module(wire USES store)
