# Scale at any time: kubectl patch job workers -p '{"spec": {"parallelism": 8}}'
apiVersion: batch/v1
kind: Job
metadata:
  name: workers
spec:
  parallelism: 2
  backoffLimit: 100
  template:
    spec:
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: shardwell
          args: [train, --data, $(DATA), --model, $(MODEL), --validation-split, "0.1", --out, /shared/run]
          envFrom:
            - configMapRef: {name: shardwell}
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
