---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: triptych-catalog
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - operators.coreos.com
  resources:
  - catalogsources
  - clusterserviceversions
  - operatorconditions
  - subscriptions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - operators.coreos.com
  resources:
  - catalogsources/status
  - installplans/status
  - subscriptions/status
  verbs:
  - update
- apiGroups:
  - operators.coreos.com
  resources:
  - installplans
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - operators.coreos.com
  resources:
  - operatorconditions/status
  - operatorgroups/status
  verbs:
  - patch
- apiGroups:
  - operators.coreos.com
  resources:
  - operatorgroups
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - create
  - escalate
  - get
  - list
  - update
  - watch
- apiGroups:
  - triptych.dev
  resources:
  - bundleunpacks
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - triptych.dev
  resources:
  - installedoperators
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - triptych.dev
  resources:
  - installedoperators/status
  verbs:
  - update
- apiGroups:
  - triptych.dev
  resources:
  - unpackpolicies
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: triptych-catalog
  namespace: triptych-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
