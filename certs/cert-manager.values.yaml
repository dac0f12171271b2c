# Chart values to go with cert-manager.yaml.
tls:
  secretName: k3k-gate-serving
webhook:
  annotations:
    cert-manager.io/inject-ca-from: k3k-gate/k3k-gate
