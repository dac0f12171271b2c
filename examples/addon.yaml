# A hosted control plane with Cilium in place of Flannel. It needs `controllers: [addons]`, and the
# ConfigMap `cilium`, which docs/addons.md shows how to make.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: edge
spec:
  mode: hcp
  version: v1.33.1-k3s1
  serverArgs: [--flannel-backend=none, --disable-network-policy]
---
apiVersion: k3k-gate.io/v1alpha1
kind: GuestAddon
metadata:
  name: network
spec:
  clusterName: edge
  provides: cni
  manifests: [{configMap: cilium}]
  ciliumIPsec: {namespace: kube-system}
