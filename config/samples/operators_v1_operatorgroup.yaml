# With no spec, operators in this group's namespace serve all namespaces.
# Give spec.targetNamespaces or spec.selector to narrow that.
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: operators
