# Holds the data, the checkpoints and the results. Every ps must see the same checkpoints.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shardwell
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
