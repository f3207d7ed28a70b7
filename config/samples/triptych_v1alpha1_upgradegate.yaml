# Asks what would block OpenShift 4.20. Only the gate named cluster is enforced.
apiVersion: triptych.dev/v1alpha1
kind: UpgradeGate
metadata:
  name: to-4-20
spec:
  platform: OpenShift
  targetVersion: "4.20"
