apiVersion: v1
kind: ServiceAccount
metadata:
  name: triptych-unpacker
  namespace: triptych-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: triptych-unpacker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: triptych-unpacker}
subjects:
  - {kind: ServiceAccount, name: triptych-unpacker, namespace: triptych-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: triptych-unpacker
  namespace: triptych-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: triptych-unpacker}
subjects:
  - {kind: ServiceAccount, name: triptych-unpacker, namespace: triptych-system}
