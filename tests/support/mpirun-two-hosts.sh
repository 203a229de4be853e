#!/bin/sh
# mpirun with two ranks on each of two hosts that share no memory and talk over TCP on loopback.
here=$(cd "$(dirname "$0")" && pwd)
export OMPI_MCA_plm_rsh_no_tree_spawn=1 PRTE_MCA_plm_ssh_no_tree_spawn=1
OMPI_MCA_plm_rsh_agent=$here/loopback-host.sh exec "$here/../../scripts/mpirun-here" \
  --bind-to none --host 127.0.0.2:2,127.0.0.3:2 -n 4 "$@"
