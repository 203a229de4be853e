#!/bin/sh
# Runs a rank of Open MPI so that NCCL takes it for a host of its own, reached over loopback. NCCL
# then lets ranks share a GPU.
export NCCL_HOSTID="$OMPI_COMM_WORLD_RANK" NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1
exec "$@"
