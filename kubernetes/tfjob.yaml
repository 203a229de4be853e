# A Keras script under Kubeflow's training operator, which sets TF_CONFIG. It needs volume.yaml and
# the secret, and nothing else in this folder. For the built-in trainer, use the image shardwell with
# the args [train, --data, /shared/data, --out, /shared/run].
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
              image: shardwell-keras
              args: [/opt/train.py, /shared/table.csv, /shared/keras]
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
