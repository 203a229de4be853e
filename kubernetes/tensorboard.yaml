# kubectl port-forward deployment/tensorboard 6006
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorboard
spec:
  selector:
    matchLabels: {app: shardwell-tensorboard}
  template:
    metadata:
      labels: {app: shardwell-tensorboard}
    spec:
      containers:
        - name: tensorboard
          image: tensorflow/tensorflow:2.19.0
          command: [tensorboard, --logdir, /shared/run]
          volumeMounts:
            - {name: shared, mountPath: /shared, readOnly: true}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shardwell}
