# What OLM would have brought, but for its CRDs. One `kubectl apply` cannot create both
# a CRD and an object of it, so here the catalog component creates the OperatorGroup.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../../olm
patches:
  - target: {kind: Deployment, name: triptych-catalog}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --create-global-operator-group}
