apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: triptych
  namespace: triptych-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: triptych
  endpoints:
    - port: metrics
      scheme: https
      # Keeps the namespace label of a Subscription's series from being renamed.
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The certificate is self-signed, and new at each start.
        insecureSkipVerify: true
