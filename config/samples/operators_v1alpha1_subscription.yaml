# Installs the newest 2.x of a package from OperatorHub's catalog, and keeps it up to date within 2.x.
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: rabbitmq-cluster-operator
  annotations:
    triptych.dev/version: 2.x
spec:
  name: rabbitmq-cluster-operator
  channel: stable
  source: operatorhubio-catalog
  sourceNamespace: olm
