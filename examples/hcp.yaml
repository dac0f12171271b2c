# A hosted control plane. The webhook opens a NodePort and fills in the nodes' addresses.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: edge
spec:
  mode: hcp
  version: v1.33.1-k3s1
