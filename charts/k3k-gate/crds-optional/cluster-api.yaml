---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: hostedcontrolplanes.k3k-gate.io
spec:
  group: k3k-gate.io
  names:
    categories:
    - cluster-api
    kind: HostedControlPlane
    plural: hostedcontrolplanes
    singular: hostedcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A k3k cluster in hcp mode, as the controlPlaneRef of a Cluster API Cluster.
        properties:
          spec:
            description: The k3k Cluster to present to Cluster API, and how machines join it.
            properties:
              agentArgs:
                description: >-
                  Arguments of `k3s agent`, one word each. They take the same variables as
                  providerID.
                items:
                  maxLength: 1024
                  pattern: ^([^{\p{C}]|\{\{ *[A-Za-z0-9_.]+ *\}\})+$
                  type: string
                maxItems: 64
                type: array
              capiClusterName:
                description: >-
                  The one Cluster API Cluster that is given credentials. Defaults to clusterName.
                  Immutable.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              clusterName:
                description: The k3k Cluster, in this namespace. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              controlPlaneEndpoint:
                description: Where machines reach the API server. Set by k3k-gate.
                nullable: true
                properties:
                  host:
                    description: A DNS name or an IP.
                    maxLength: 512
                    minLength: 1
                    type: string
                  port:
                    description: The TCP port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - host
                - port
                type: object
              providerID:
                description: >-
                  Each kubelet's provider ID, which must equal its infrastructure machine's.
                  cloud-init fills in variables, as in "hcloud://{{ ds.meta_data.instance_id }}".
                maxLength: 512
                nullable: true
                pattern: ^([^{\p{C}]|\{\{ *[A-Za-z0-9_.]+ *\}\})+$
                type: string
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: capiClusterName is immutable; create the HostedControlPlane again
              rule: >-
                has(self.capiClusterName) == has(oldSelf.capiClusterName) &&
                (!has(self.capiClusterName) || self.capiClusterName == oldSelf.capiClusterName)
            - message: >-
                the kubeconfig of a Cluster API Cluster named k3k-* would take the name of one
                of k3k's Secrets; set capiClusterName to another name
              rule: "!self.?capiClusterName.orValue(self.clusterName).startsWith('k3k-')"
          status:
            description: >-
              What k3k-gate has observed, in the fields of Cluster API's control plane
              contract.
            nullable: true
            properties:
              conditions:
                description: Available, KubeconfigReady, BootstrapDataReady and Paused.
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
                maxItems: 32
                type: array
              dataSecretName:
                description: The Secret to give a MachineDeployment as its bootstrap.dataSecretName.
                maxLength: 253
                nullable: true
                type: string
              externalManagedControlPlane:
                description: "Always true: there are no control plane Machines."
                nullable: true
                type: boolean
              initialization:
                description: What has happened once, and stays true.
                nullable: true
                properties:
                  controlPlaneInitialized:
                    description: The guest's API server has been ready.
                    type: boolean
                required:
                - controlPlaneInitialized
                type: object
              version:
                description: The K3s release that the servers run.
                maxLength: 256
                nullable: true
                type: string
              versions:
                description: The same as version, in the form that newer releases of Cluster API read.
                items:
                  properties:
                    version:
                      description: A K3s release.
                      maxLength: 256
                      type: string
                  required:
                  - version
                  type: object
                maxItems: 100
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: HostedControlPlane
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workerpools.k3k-gate.io
spec:
  group: k3k-gate.io
  names:
    categories:
    - cluster-api
    kind: WorkerPool
    plural: workerpools
    singular: workerpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.controlPlaneName
      name: Control Plane
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Cluster API Machines that each get a join token of their own, revoked once used.
        properties:
          spec:
            description: The Machines to keep.
            properties:
              clusterName:
                description: >-
                  The control plane's k3k Cluster. Set by k3k-gate, which lets the pool join no
                  other.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              controlPlaneName:
                description: The HostedControlPlane, in this namespace. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              failureDomains:
                description: The failure domains to spread over. Machines in any other are replaced.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
              infrastructureRef:
                description: >-
                  The template that is cloned for each Machine. Naming another one replaces the
                  Machines.
                properties:
                  apiGroup:
                    description: Always infrastructure.cluster.x-k8s.io.
                    enum:
                    - infrastructure.cluster.x-k8s.io
                    type: string
                  kind:
                    description: A kind that ends in Template, such as HCloudMachineTemplate. Immutable.
                    maxLength: 63
                    pattern: ^[A-Z][A-Za-z0-9]*Template$
                    type: string
                    x-kubernetes-validations:
                    - message: the kind is immutable; create another WorkerPool
                      rule: self == oldSelf
                  name:
                    description: The template's name, in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
              machineAnnotations:
                additionalProperties:
                  maxLength: 2048
                  type: string
                description: Annotations of the Machines. A change applies in place.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: >-
                    a key is an optional DNS prefix and a slash, then at most 63 letters, digits,
                    '-', '_' and '.'
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              machineLabels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels of the Machines. A change applies in place.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: >-
                    a key is an optional DNS prefix and a slash, then at most 63 letters, digits,
                    '-', '_' and '.'
                  rule: >-
                    self.all(key,
                    key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                - message: labels in cluster.x-k8s.io/ are Cluster API's own, except watch-filter
                  rule: >-
                    self.all(key, !key.startsWith('cluster.x-k8s.io/') || key ==
                    'cluster.x-k8s.io/watch-filter')
              nodeDeletionTimeoutSeconds:
                description: >-
                  How long Cluster API tries to delete a Node. 0 is no limit. A change applies in
                  place.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              nodeDrainTimeoutSeconds:
                description: >-
                  How long Cluster API may drain a Node. Unset or 0 is no limit. A change applies
                  in place.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              replicas:
                default: 1
                description: How many Machines to keep.
                format: int32
                maximum: 500.0
                minimum: 0.0
                type: integer
            required:
            - controlPlaneName
            - infrastructureRef
            type: object
          status:
            description: What k3k-gate has observed.
            nullable: true
            properties:
              conditions:
                description: Ready and Paused.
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
                maxItems: 32
                type: array
              machines:
                description: Each Machine, with its Node.
                items:
                  properties:
                    name:
                      description: The Machine.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    node:
                      description: Its Node, once that has joined and the token is revoked.
                      maxLength: 253
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 2000
                type: array
              readyReplicas:
                description: How many of them have a Node and are Ready.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: How many Machines there are, with those that are being deleted.
                format: int32
                nullable: true
                type: integer
              selector:
                description: The label selector of the Machines.
                maxLength: 256
                nullable: true
                type: string
              upToDateReplicas:
                description: How many of them need no replacing.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: WorkerPool
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 50 characters, to leave room in the Machines' names
          rule: size(self.metadata.name) <= 50
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
