#!/usr/bin/env bash
# Has a real API server, with no node behind it, take the manifests. Needs etcd, kube-apiserver and
# kubectl. Given Kubeflow's definition of a TFJob, it tries that manifest too.
# usage: scripts/test-cluster tests/support/validate-kubernetes.sh [TFJOB_CRD]
set -euo pipefail
[[ -d /run/cluster ]] || { echo "Run this under scripts/test-cluster" >&2 && exit 2; }
manifests=$(dirname "$0")/../../kubernetes
state=/run/cluster/kubernetes
mkdir "$state"
openssl genrsa -out "$state/key" 2048 2>/dev/null
echo "test,admin,1,system:masters" >"$state/tokens"
etcd --data-dir "$state/etcd" >"$state/etcd.log" 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
  --advertise-address 10.77.0.100 --cert-dir "$state" --token-auth-file "$state/tokens" \
  --service-account-key-file "$state/key" --service-account-signing-key-file "$state/key" \
  --service-account-issuer test >"$state/server.log" 2>&1 &

kube() {
  kubectl --kubeconfig /dev/null --cache-dir "$state/cache" --server https://127.0.0.1:6443 \
    --insecure-skip-tls-verify --token test "$@"
}
for _ in $(seq 120); do
  if kube get namespace default >/dev/null 2>&1; then break; fi
  sleep 1
done
kube apply --validate=strict --warnings-as-errors -k "$manifests"
kube patch job workers -p '{"spec": {"parallelism": 8}}'
if (($# > 0)); then
  kube create -f "$1"
  kube wait --for condition=established crd/tfjobs.kubeflow.org
  kube apply --validate=strict --warnings-as-errors -f "$manifests/tfjob.yaml"
fi
