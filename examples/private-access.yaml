# Opens the Cluster edge to a NetBird network. It needs `controllers: [private-access]`, and the keys:
#   kubectl create secret generic netbird --from-literal=api-key=... --from-literal=setup-key=...
apiVersion: k3k-gate.io/v1alpha1
kind: PrivateAccess
metadata:
  name: vpn
spec:
  clusterName: edge
  apiKeySecretRef: {name: netbird, key: api-key}
  # Leave this out to have NetBird's operator make one.
  setupKeySecretRef: {name: netbird, key: setup-key}
  groups:
    - {name: ops, clusterRole: cluster-admin}
    - {name: developers, clusterRole: view}
    # Every peer is in All, and one unlisted group fails the request.
    - {name: All}
