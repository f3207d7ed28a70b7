# Gives one registry's images more time and fewer retries. Whatever is left out is inherited.
apiVersion: triptych.dev/v1alpha1
kind: UnpackPolicy
metadata:
  name: acme
spec:
  images: [registry.example.com/acme/]
  timeout: 20m
  retry:
    minInterval: 30s
    maxInterval: 10m
  strategy: Direct
