apiVersion: v1
kind: Service
metadata:
  name: metrics
  namespace: triptych-system
spec:
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
