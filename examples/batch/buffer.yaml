# Keeps room for four more pods of web, or for a quarter of its replicas if that is more.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: web
spec:
  scalableRef:
    apiGroup: apps
    kind: Deployment
    name: web
  replicas: 4
  percentage: 25
  limits:
    cpu: 32
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: registry.k8s.io/pause:3.10
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
