# kubectl create secret generic shardwell --from-literal=secret="$(openssl rand -hex 32)"
# kubectl create secret generic shardwell-token --from-literal=token="$(openssl rand -hex 32)"
# kubectl apply -k kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, ps.yaml, workers.yaml, evaluator.yaml, serving.yaml, tensorboard.yaml]
images:
  - name: shardwell
    newName: shardwell # Edit: where you have pushed it.
configMapGenerator:
  - name: shardwell
    literals:
      - DATA=/shared/data # Edit.
      - MODEL=wide-deep
      # One address for each replica in ps.yaml.
      - SHARDWELL_CONNECT=ps-0.ps:7070,ps-1.ps:7070
      - SHARDWELL_SECRET_FILE=/secret/secret
