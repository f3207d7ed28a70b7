apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v1.0.0
  annotations:
    olm.properties: '[{"type": "olm.maxOpenShiftVersion", "value": "4.17"}]'
spec:
  displayName: Greeter
  version: 1.0.0
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: true}
    - {type: MultiNamespace, supported: true}
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: greetings.greeter.sample.triptych.dev, version: v1, kind: Greeting}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: greeter
          rules:
            - {apiGroups: [greeter.sample.triptych.dev], resources: [greetings], verbs: [get, list, watch]}
            - {apiGroups: [greeter.sample.triptych.dev], resources: [greetings/status], verbs: [patch]}
            - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
      clusterPermissions:
        - serviceAccountName: greeter
          rules:
            - {apiGroups: [""], resources: [namespaces], verbs: [get]}
      deployments:
        - name: greeter
          spec:
            selector: {matchLabels: {app: greeter}}
            template:
              metadata: {labels: {app: greeter}}
              spec:
                serviceAccountName: greeter
                securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
                containers:
                  - name: operator
                    image: sample.invalid/operator:1
                    command: [/operator, --group=greeter.sample.triptych.dev, --salutation=Hello]
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
