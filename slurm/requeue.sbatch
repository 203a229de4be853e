#!/bin/bash
# For a queue that pre-empts without warning: saves often, and comes back after the time limit, a
# pre-emption, or up to five lost ranks.
#SBATCH --nodes=2 # Edit.
#SBATCH --ntasks-per-node=4 --cpus-per-task=2
#SBATCH --time=04:00:00 --signal=USR1@120 --requeue --open-mode=append
DATA=${DATA:-clicks/} # Edit.
OUT=${OUT:-run}       # Edit.

srun --mpi=pmix --cpus-per-task=2 --kill-on-bad-exit \
  shardwell train --data "$DATA" --out "$OUT" --checkpoint-every 2m "$@"
status=$?
# 2 is bad usage or input, which another try would not mend.
if ((status == 75 || (status != 0 && status != 2 && ${SLURM_RESTART_COUNT:-0} < 5))); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
