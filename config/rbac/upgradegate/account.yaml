apiVersion: v1
kind: ServiceAccount
metadata:
  name: triptych-upgradegate
  namespace: triptych-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: triptych-upgradegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: triptych-upgradegate}
subjects:
  - {kind: ServiceAccount, name: triptych-upgradegate, namespace: triptych-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: triptych-upgradegate
  namespace: triptych-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: triptych-upgradegate}
subjects:
  - {kind: ServiceAccount, name: triptych-upgradegate, namespace: triptych-system}
