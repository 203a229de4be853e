# Answers at http://serving:8080/v2/models/model/infer, from the newest save of the running job.
apiVersion: v1
kind: Service
metadata:
  name: serving
spec:
  selector: {app: shardwell-serving}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serving
spec:
  replicas: 2
  selector:
    matchLabels: {app: shardwell-serving}
  template:
    metadata:
      labels: {app: shardwell-serving}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: serving
          image: shardwell
          args: [predict, --model, /shared/servers/default, --follow, --listen, "0.0.0.0:8080",
                 --name, model, --token-file, /token/token]
          volumeMounts:
            - {name: shared, mountPath: /shared, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe: # It verifies the whole save before it listens.
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 30
          lifecycle:
            preStop: # The Service stops sending requests a little after the pod is told to end.
              exec: {command: [sleep, "5"]}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shardwell}
        - name: token
          secret: {secretName: shardwell-token, defaultMode: 0440}
