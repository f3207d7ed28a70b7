apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v2.0.0
  annotations:
    olm.properties: '[{"type": "olm.maxOpenShiftVersion", "value": "4.20"}]'
spec:
  displayName: Greeter
  version: 2.0.0
  replaces: greeter.v1.1.0
  installModes:
    - {type: OwnNamespace, supported: false}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: greetings.greeter.sample.triptych.dev, version: v1, kind: Greeting}
      - {name: greetings.greeter.sample.triptych.dev, version: v2, kind: Greeting}
  apiservicedefinitions:
    owned:
      - {group: stats.greeter.sample.triptych.dev, version: v1, kind: Tally, name: tallies, deploymentName: greeter, containerPort: 8443}
  webhookdefinitions:
    - type: MutatingAdmissionWebhook
      generateName: default.greeter.sample.triptych.dev
      deploymentName: greeter
      containerPort: 443
      targetPort: 9443
      webhookPath: /mutate
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Fail
      rules:
        - {apiGroups: [greeter.sample.triptych.dev], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
    - type: ValidatingAdmissionWebhook
      generateName: check.greeter.sample.triptych.dev
      deploymentName: greeter
      containerPort: 443
      targetPort: 9443
      webhookPath: /validate
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Fail
      rules:
        - {apiGroups: [greeter.sample.triptych.dev], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
    - type: ConversionWebhook
      generateName: convert.greeter.sample.triptych.dev
      deploymentName: greeter
      containerPort: 443
      targetPort: 9443
      webhookPath: /convert
      admissionReviewVersions: [v1]
      sideEffects: None
      conversionCRDs: [greetings.greeter.sample.triptych.dev]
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
                    command: [/operator, --group=greeter.sample.triptych.dev, --salutation=Greetings, --serve]
                    env:
                      - name: WATCH_NAMESPACE
                        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['olm.targetNamespaces']"}}
                    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                    readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 1}
