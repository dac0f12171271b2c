- id: k3k-gate
  name: k3k-gate check
  description: Give the admission webhook's verdict on k3k Cluster manifests.
  entry: k3k-gate check
  language: rust
  types_or: [yaml, json]
