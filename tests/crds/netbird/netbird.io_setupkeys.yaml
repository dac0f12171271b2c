# A stand-in with the fields that k3k-gate uses. OTHER_CRDS selects NetBird's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: setupkeys.netbird.io}
spec:
  group: netbird.io
  scope: Namespaced
  names: {kind: SetupKey, plural: setupkeys}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [name, ephemeral, allowExtraDnsLabels]
              properties:
                name: {type: string}
                ephemeral: {type: boolean}
                allowExtraDnsLabels: {type: boolean}
            status:
              type: object
              properties:
                setupKeyID: {type: string}
