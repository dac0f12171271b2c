# A small stand-in for k3k's Cluster CRD: its defaults, types and CEL rules, for the fields that
# k3k-gate reads. It also has status.hcpRegistration, which the stock CRD prunes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.k3k.io}
spec:
  group: k3k.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Mode, type: string, jsonPath: .spec.mode}
    - {name: Status, type: string, jsonPath: .status.phase}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {}
            properties:
              mode:
                type: string
                default: shared
                enum: [shared, virtual, hcp]
                x-kubernetes-validations: &immutable [{rule: self == oldSelf, message: cannot be changed}]
              version: &text {type: string}
              servers: {type: integer, default: 1, minimum: 1}
              agents: {type: integer, default: 0, minimum: 0}
              clusterCIDR: &fixed-text {type: string, x-kubernetes-validations: *immutable}
              serviceCIDR: *fixed-text
              clusterDNS: *fixed-text
              persistence:
                type: object
                properties:
                  type: {type: string, default: dynamic}
                  storageClassName: *text
                  storageRequestSize:
                    x-kubernetes-int-or-string: true
                    default: 2G
                    x-kubernetes-validations: *immutable
              expose:
                type: object
                x-kubernetes-validations:
                - rule: "(has(self.ingress) ? 1 : 0) + (has(self.loadBalancer) ? 1 : 0) + (has(self.nodePort) ? 1 : 0) < 2"
                  message: only one kind may be given
                properties:
                  annotations: &text-map {type: object, additionalProperties: *text}
                  ingress: {type: object, properties: {annotations: *text-map, ingressClassName: *text}}
                  loadBalancer: &ports {type: object, properties: {serverPort: {type: integer}, etcdPort: {type: integer}}}
                  nodePort: *ports
              tlsSANs: &text-list {type: array, items: *text}
              serverArgs: *text-list
              agentArgs: *text-list
              serverEnvs: &object-list
                type: array
                items: &object {type: object, x-kubernetes-preserve-unknown-fields: true}
              agentEnvs: *object-list
              tokenSecretRef: {type: object, properties: {name: *text, namespace: *text}}
              addons: {type: array, items: {type: object, properties: {secretRef: *text, secretNamespace: *text}}}
              secretMounts: *object-list
              customCAs: {type: object, properties: {enabled: {type: boolean, default: true}, sources: *object}}
              serverLimit: &quantities {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
              workerLimit: *quantities
              serverResources: &resources {type: object, properties: {requests: *quantities, limits: *quantities}}
              workerResources: *resources
              nodeSelector: *text-map
              priorityClass: *text
              serverAffinity: *object
              agentAffinity: *object
              mirrorHostNodes: {type: boolean}
              securityContext: *object
              podSecurityContext: *object
              runtimeClassName: *text
              hostUsers: {type: boolean}
              sync: *object
          status:
            type: object
            default: {}
            properties:
              phase: {type: string, default: Unknown}
              hostVersion: *text
              clusterCIDR: *text
              serviceCIDR: *text
              tlsSANs: *text-list
              policyName: *text
              conditions: *object-list
              hcpRegistration: *text
