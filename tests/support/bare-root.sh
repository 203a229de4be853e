#!/usr/bin/env bash
# usage: bare-root.sh FOLDER COMMAND...
# Runs a command with FOLDER as its root and only loopback for a network. It adds to the folder no
# more than every Linux machine has: a shell, the C and C++ runtimes, OpenSSL and zlib.
set -euo pipefail
root=$1
shift

mkdir -p "$root"/{bin,dev,proc,sys,tmp}
cp -L /bin/sh "$root/bin"
cp -L --parents "$(ldd /bin/sh | grep -o '/\S*/ld-\S*')" "$root"
for library in c m dl rt util pthread stdc++ gcc_s ssl crypto z; do
  PATH=$PATH:/sbin ldconfig -p | awk -v name="lib$library.so." 'index($1, name) == 1 { print $NF }' |
    xargs cp -L --parents -t "$root"
done

# shellcheck disable=SC2016  # The inner shell expands them.
exec unshare --user --map-root-user --mount --net bash -ec '
  PATH=$PATH:/sbin:/usr/sbin
  ip link set lo up
  for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
  exec env -i PATH=/bin "$(command -v chroot)" "$0" "$@"' "$root" "$@"
