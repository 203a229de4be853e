shardwell_room(client
  SOURCES client.cpp commit.cpp coordination.cpp declare.cpp grouper.cpp pull.cpp pull_rows.cpp
    staged.cpp staged_rows.cpp
  USES wire)
