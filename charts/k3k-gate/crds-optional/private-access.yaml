---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: privateaccesses.k3k-gate.io
spec:
  group: k3k-gate.io
  names:
    kind: PrivateAccess
    plural: privateaccesses
    singular: privateaccess
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.meshName
      name: Mesh name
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
        description: >-
          PrivateAccess lets NetBird users reach the API server of a k3k cluster, with no
          public port.
        properties:
          spec:
            description: Which cluster to open, with which NetBird account, and to whom.
            properties:
              apiKeySecretRef:
                description: A NetBird API key, with which the proxy looks up who is calling.
                properties:
                  key:
                    description: The key in that Secret.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: A Secret in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - key
                - name
                type: object
              clusterName:
                description: The k3k Cluster, in this namespace. It cannot be changed.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              groups:
                description: "The NetBird groups that are let through. List every group that a user is in, All too: one unlisted group fails the request."
                items:
                  properties:
                    clusterRole:
                      description: >-
                        A ClusterRole of the guest, granted in all its namespaces. If absent, the group
                        is let through and granted nothing.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-zA-Z0-9][-.:_a-zA-Z0-9]*$
                      type: string
                    name:
                      description: >-
                        The group's name in NetBird, which is also its name in the guest. It may not
                        start with "system:".
                      maxLength: 253
                      pattern: ^[^\x00-\x20\x7f]+( +[^\x00-\x20\x7f]+)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 128
                minItems: 1
                type: array
              replicas:
                default: 3
                description: How many proxy pods to run.
                format: int32
                maximum: 10.0
                minimum: 1.0
                type: integer
              setupKeySecretRef:
                description: >-
                  A reusable, ephemeral setup key that allows extra DNS labels. If absent,
                  NetBird's operator is asked for one.
                nullable: true
                properties:
                  key:
                    description: The key in that Secret.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: A Secret in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - key
                - name
                type: object
            required:
            - apiKeySecretRef
            - clusterName
            - groups
            type: object
          status:
            description: What k3k-gate last saw.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready is True when a proxy pod is available, and the guest has accepted a
                  request made as the proxy makes them.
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
              meshName:
                description: The name to give to `netbird kubernetes write-kubeconfig`.
                maxLength: 63
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: PrivateAccess
        type: object
    served: true
    storage: true
    subresources:
      status: {}
