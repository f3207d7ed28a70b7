# The namespaces that OperatorHub's instructions use. `make deploy` adds global-operators.yaml once its CRD is there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - olm.yaml
  - operators.yaml
