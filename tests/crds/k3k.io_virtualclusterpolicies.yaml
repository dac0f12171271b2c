# A small stand-in for k3k's VirtualClusterPolicy CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualclusterpolicies.k3k.io}
spec:
  group: k3k.io
  scope: Cluster
  names: {kind: VirtualClusterPolicy, plural: virtualclusterpolicies}
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {}
            x-kubernetes-preserve-unknown-fields: true
            properties:
              allowedMode: {type: string, default: shared, enum: [shared, virtual, hcp]}
