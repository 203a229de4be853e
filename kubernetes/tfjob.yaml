# The same job under Kubeflow's training operator, which sets TF_CONFIG. It needs volume.yaml and the
# secret, and nothing else in this folder.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: shardwell
spec:
  tfReplicaSpecs:
    PS:
      replicas: 2
      restartPolicy: OnFailure
      template: &pod
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: tensorflow # The operator insists on this name.
              image: shardwell
              args: [train, --data, /shared/data, --validation-split, "0.1", --out, /shared/run]
              env:
                - {name: SHARDWELL_SECRET_FILE, value: /secret/secret}
              volumeMounts:
                - {name: shared, mountPath: /shared}
                - {name: secret, mountPath: /secret, readOnly: true}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: shardwell}
            - name: secret
              secret: {secretName: shardwell, defaultMode: 0440}
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template: *pod
    Evaluator:
      replicas: 1
      restartPolicy: OnFailure
      template: *pod
