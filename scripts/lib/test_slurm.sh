# shellcheck shell=bash
# Slurm for scripts/test-cluster, and only for there: Slurm ends jobs by walking process trees, and has
# taken whole machines down when it ran as root outside of a PID namespace.

start_slurm() {
  if (($$ != 1 || EUID == 0)); then
    echo "Slurm starts only as an ordinary user, in the test cluster's own namespaces" >&2
    exit 2
  fi
  local host folder=/run/cluster
  export SLURM_CONF=$folder/slurm.conf
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=head
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=cred_expire=10
StateSaveLocation=$folder/state
SlurmctldPidFile=$folder/slurmctld.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdSpoolDir=$folder/%n/spool
SlurmdPidFile=$folder/%n/slurmd.pid
SlurmdLogFile=$folder/%n/slurmd.log
TmpFS=$folder/%n/tmp
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$(IFS=, && echo "$*") CPUs=16 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES State=UP
END

  mkdir -p /run/munge "$folder/state"
  (umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
  munged --force --key-file="$folder/munge.key" --log-file="$folder/munged.log" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" 2>/dev/null
  slurmctld
  for host in "$@"; do ssh "$host" slurmd -N "$host"; done

  for _ in $(seq 100); do
    [[ $(sinfo --noheader --states=idle --format=%D 2>/dev/null) == "$#" ]] && return
    sleep 0.3
  done
  tail -n 20 "$folder"/slurmctld.log "$folder"/*/slurmd.log >&2
  exit 1
}
