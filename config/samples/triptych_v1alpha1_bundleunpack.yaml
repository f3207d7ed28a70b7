# Stores a bundle's manifests in this namespace, and installs nothing.
apiVersion: triptych.dev/v1alpha1
kind: BundleUnpack
metadata:
  name: widget-v1-2-0
spec:
  image: registry.example.com/acme/widget-bundle:v1.2.0
