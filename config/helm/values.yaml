image:
  # An empty repository stands for the image of this release. A tag or a digest replaces that of the release.
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# Names of Secrets in Triptych's namespace, each as {name: …}.
imagePullSecrets: []

# Whether OLM runs on the cluster: true, false, or auto to look in its usual namespaces. `helm template` takes auto for false.
# Without OLM, the chart adds those of OLM's CRDs and namespaces that are missing.
besideOLM: auto

# For reaching registries. The API server and the cluster's Services are always reached directly.
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""

networkPolicies:
  enabled: false
podDisruptionBudgets:
  enabled: false

# Each component takes the same values.
unpacker:
  enabled: true
  # With null there is one, and an upgrade keeps what `kubectl scale` has set.
  replicas: null
  # Further flags, such as --global-catalog-namespace=catalogs.
  args: []
  # Variables by name. If you change the memory limit, set GOMEMLIMIT to about three quarters of it.
  env: {}
  # These two are merged into the defaults.
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

catalog:
  enabled: true
  replicas: null
  args: []
  env: {}
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

upgradegate:
  enabled: true
  replicas: null
  args: []
  env: {}
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
