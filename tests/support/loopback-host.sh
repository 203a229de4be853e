#!/bin/sh
# Stands in for ssh, so that mpirun takes each address of 127.0.0.0/8 for a host of its own.
# usage: loopback-host.sh ADDRESS COMMAND...
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
shift
TMPDIR=$folder OMPI_MCA_btl_vader_backing_directory=$folder \
  OMPI_MCA_osc_sm_backing_directory=$folder sh -c "$*"
