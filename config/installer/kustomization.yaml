# dist/install.yaml, less OLM's CRDs. One `kubectl apply` cannot create both a CRD
# and an object of it, so here the catalog component creates the OperatorGroup.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - ../olm
patches:
  - target: {kind: Deployment, name: triptych-catalog}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --create-global-operator-group}
