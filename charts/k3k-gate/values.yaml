# The image is not published. Build it from the Dockerfile, push it, and name it here.
image:
  repository: k3k-gate
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The settings file. A change restarts the pods. For example:
#   enforcement: warn
#   rules: {servers-quorum: deny}
#   defaults: {addresses: [k3k.example.com]}
#   controllers: [addons]
config: {}

# k3k's own controller. Its updates of a Cluster skip validation, so that it works while we are down.
k3k:
  namespace: k3k-system
  serviceAccount: k3k

tls:
  # A Secret with tls.crt and tls.key, from cert-manager or from you. Empty: self-managed.
  secretName: ""
  # A ConfigMap with ca.crt. Only clients with a certificate from that CA may then connect.
  clientCAConfigMap: ""

webhook:
  # The pod's port. A firewall between the API server and the nodes must let it through.
  port: 9443
  # For both webhook configurations.
  annotations: {}
  # Limits the namespaces whose Clusters are defaulted and validated. Empty: all.
  namespaceSelector: {}
  mutateTimeoutSeconds: 3
  validateTimeoutSeconds: 5
  # How long a stopping pod keeps serving, while traffic moves to the others.
  shutdownDelaySeconds: 5
  # No CPU limit: throttling would delay every write of a Cluster.
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}

reconciler:
  enabled: true
  # A generous limit: a pod is out of the Service while any of its containers is down.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 1Gi}

log:
  # json or text
  format: json
  # error, warn, info or debug
  level: info

replicas: 2
podDisruptionBudget:
  enabled: true

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: spread over nodes where possible.
topologySpreadConstraints: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the webhook, and the metrics. Empty: anyone.
  webhookFrom: []
  metricsFrom: []

# Both need the Prometheus Operator's CRDs, and the alerts need the ServiceMonitor.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
