apiVersion: v1
kind: ServiceAccount
metadata:
  name: triptych-catalog
  namespace: triptych-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: triptych-catalog
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: triptych-catalog}
subjects:
  - {kind: ServiceAccount, name: triptych-catalog, namespace: triptych-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: triptych-catalog
  namespace: triptych-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: triptych-catalog}
subjects:
  - {kind: ServiceAccount, name: triptych-catalog, namespace: triptych-system}
