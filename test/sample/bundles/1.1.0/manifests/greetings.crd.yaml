apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.greeter.sample.triptych.dev
spec:
  group: greeter.sample.triptych.dev
  names: {kind: Greeting, plural: greetings}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: [{name: Message, type: string, jsonPath: .status.message}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {name: {type: string}}}
            status: {type: object, properties: {message: {type: string}}}
