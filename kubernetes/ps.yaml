apiVersion: v1
kind: Service
metadata:
  name: ps
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: shardwell-ps}
  ports:
    - {name: shardwell, port: 7070}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ps
spec:
  serviceName: ps
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shardwell-ps}
  template:
    metadata:
      labels: {app: shardwell-ps}
    spec:
      terminationGracePeriodSeconds: 300 # SIGTERM saves every job.
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: ps
          image: shardwell
          args: [serve, --listen, "0.0.0.0:7070", --cluster, $(SHARDWELL_CONNECT), --out, /shared/servers]
          envFrom:
            - configMapRef: {name: shardwell}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: secret, mountPath: /secret, readOnly: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          ports:
            - {name: shardwell, containerPort: 7070}
          readinessProbe:
            tcpSocket: {port: shardwell}
          livenessProbe:
            tcpSocket: {port: shardwell}
            periodSeconds: 30
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shardwell}
        - name: secret
          secret: {secretName: shardwell, defaultMode: 0440}
