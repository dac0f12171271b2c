# Three servers, each reachable at its own node's address, so that logs and exec always work.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: fleet
  annotations:
    k3k-gate.io/per-server-port: "30444"
spec:
  mode: hcp
  version: v1.33.1-k3s1
  servers: 3
  tlsSANs: [203.0.113.10, 203.0.113.11, 203.0.113.12]
  expose:
    nodePort:
      serverPort: 30443
  serverAffinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {cluster: fleet, role: server}
