# Roles for people and scrapers. Each component's own are in the folder of its name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - users.yaml
