#!/bin/sh
# Runs a command with this folder's shardwell, Python package and Open MPI, on this machine alone.
#
#   run gpu-check [STEP...]
#   run mpirun -n 3 shardwell train --data FOLDER
#   run python3 script.py
set -eu
if [ $# -eq 0 ]; then
  echo "usage: $0 COMMAND [ARGUMENT...], such as: $0 gpu-check --help" >&2
  exit 2
fi
case $0 in
  */*) pack=$(CDPATH='' cd -- "${0%/*}" && pwd -P) ;;
  *) pack=$(pwd -P) ;;
esac
case $pack in
  *:*)
    echo "$0: search paths cannot hold a folder with a colon in its name. Move $pack" >&2
    exit 2
    ;;
esac

export PATH="$pack/bin:$pack/build/bin:$PATH"
export PYTHONPATH="$pack/python${PYTHONPATH:+:$PYTHONPATH}"
export CPATH="$pack/include${CPATH:+:$CPATH}"
export LIBRARY_PATH="$pack/build/lib${LIBRARY_PATH:+:$LIBRARY_PATH}"
# This folder has only libshardwell, so nothing shadows a library of the machine or of PyTorch.
export LD_LIBRARY_PATH="$pack/build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

export HOME="${HOME:-$pack}" # PMIx crashes without one, where a container does not know the user.
export OPAL_PREFIX="$pack" OPAL_PKGDATADIR="$pack/share/openmpi" OPAL_SYSCONFDIR="$pack/etc"
export OMPI_MCA_mca_base_component_path="$pack/lib/openmpi"
export PMIX_MCA_mca_base_component_path="$pack/lib/pmix"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_plm=isolated OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo

if [ "$1" = gpu-check ]; then
  shift
  PYTHONPATH="$pack/bench:$PYTHONPATH" exec python3 -m gpu_check "$@"
fi
exec "$@"
