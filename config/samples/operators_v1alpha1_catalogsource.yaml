# A file-based catalog image. In the namespace olm, every namespace sees it;
# anywhere else, only that namespace does.
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata:
  name: acme
spec:
  sourceType: grpc
  image: registry.example/acme/catalog:latest
  displayName: Acme operators
  updateStrategy:
    registryPoll:
      interval: 60m
