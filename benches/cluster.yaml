# The Cluster under review. It passes every rule, and sets every field that the ten rules read.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: edge
  labels: {team: platform}
spec:
  mode: hcp
  version: v1.33.1-k3s1
  clusterCIDR: 10.60.0.0/16
  serviceCIDR: 10.61.0.0/16
  clusterDNS: 10.61.0.10
  tlsSANs: [api.example.com, 203.0.113.10]
  serverArgs: [--disable=traefik, --write-kubeconfig-mode=644]
  persistence: {type: dynamic, storageRequestSize: 2Gi}
  expose:
    nodePort: {serverPort: 30443, etcdPort: 0}
