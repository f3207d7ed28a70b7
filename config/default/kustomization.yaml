# All three components.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../unpacker/workload
  - ../catalog/workload
  - ../upgradegate/workload
