---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: guestaddons.k3k-gate.io
spec:
  group: k3k-gate.io
  names:
    kind: GuestAddon
    plural: guestaddons
    singular: guestaddon
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.provides
      name: Provides
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Manifests and Secrets that k3k-gate keeps applied to the guest of a k3k Cluster.
        properties:
          spec:
            description: >-
              What to apply, and to which cluster. Everything that it names is in its own
              namespace.
            properties:
              alsoPrune:
                description: |-
                  What to delete from the guest too, when it leaves the bundle or the add-on is deleted. By
                  default CRDs, Namespaces and all the objects of a CNI are kept.
                items:
                  enum:
                  - cni
                  - crds
                  - namespaces
                  type: string
                maxItems: 3
                type: array
                x-kubernetes-list-type: set
              ciliumIPsec:
                description: >-
                  Generates Cilium's IPsec key, keeps it on the host, and copies it into the
                  guest.
                nullable: true
                properties:
                  keyGeneration:
                    description: Raise it to rotate the key. The first key is generation 1.
                    format: int32
                    maximum: 1000000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  namespace:
                    description: Cilium's namespace in the guest, which gets the Secret cilium-ipsec-keys.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - namespace
                type: object
              clusterName:
                description: The k3k Cluster. It cannot be changed.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              manifests:
                description: Bundles of plain YAML, as from `helm template`.
                items:
                  properties:
                    configMap:
                      description: The ConfigMap that holds the YAML.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    key:
                      description: The one key to read. By default all are read.
                      maxLength: 253
                      nullable: true
                      pattern: ^[-._a-zA-Z0-9]+$
                      type: string
                    secret:
                      description: The Secret that holds the YAML.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give either configMap or secret
                    rule: has(self.configMap) != has(self.secret)
                maxItems: 16
                type: array
              provides:
                description: >-
                  The part of K3s that this replaces. The Cluster's serverArgs must turn K3s's
                  own one off.
                enum:
                - cni
                - cloud-controller
                type: string
              secrets:
                description: Secrets to copy into the guest, whose admins can then read them.
                items:
                  properties:
                    from:
                      description: The Secret on the host.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    keys:
                      description: >-
                        The keys to copy, none of which may be missing or empty. By default all are
                        copied.
                      items:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      maxItems: 64
                      type: array
                    to:
                      description: The Secret in the guest.
                      properties:
                        name:
                          description: The name of the copy.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          description: It must exist in the guest, or be in the manifests.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                  required:
                  - from
                  - to
                  type: object
                maxItems: 16
                type: array
              variables:
                additionalProperties:
                  maxLength: 4096
                  type: string
                description: |-
                  Values for `${NAME}` in the manifests' strings, beside the built-in POD_CIDR, SERVICE_CIDR,
                  CLUSTER_DNS, API_HOST, API_PORT and CLUSTER_NAME. Any other `${...}` is left as it is.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: a name is at most 63 letters, digits and _, and starts with no digit
                  rule: self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$'))
                - message: a built-in variable cannot be set; choose another name
                  rule: "!['POD_CIDR', 'SERVICE_CIDR', 'CLUSTER_DNS', 'API_HOST', 'API_PORT', 'CLUSTER_NAME'].exists(name, name in self)"
            required:
            - clusterName
            type: object
          status:
            description: What has been applied.
            nullable: true
            properties:
              conditions:
                description: Ready is True when the guest has every object. It says nothing about their pods.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hash:
                description: >-
                  The SHA-256 of the input that was last applied in full. Secret values are not
                  part of it.
                maxLength: 64
                nullable: true
                type: string
              inventory:
                description: The guest's objects that this add-on has applied, or is about to.
                items:
                  properties:
                    apiVersion:
                      description: The object's API group and version.
                      maxLength: 317
                      type: string
                    kept:
                      description: It has left the bundle, and stays in the guest until spec.alsoPrune covers it.
                      type: boolean
                    kind:
                      description: The object's kind.
                      maxLength: 63
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      type: string
                    namespace:
                      description: The object's namespace, if its manifest gives one.
                      maxLength: 63
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
            type: object
        required:
        - spec
        title: GuestAddon
        type: object
    served: true
    storage: true
    subresources:
      status: {}
