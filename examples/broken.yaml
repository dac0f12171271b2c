# k3k accepts this, and it never works. k3k-gate refuses it and names all three mistakes.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: edge
spec:
  mode: hcp
  version: v1.33.1
  clusterDNS: 10.43.0.10
  tlsSANs:
  - https://api.example.com:6443
  - 203.0.113.10
  expose:
    nodePort: {}
