# A dual-stack virtual cluster whose database password stays in a Secret.
apiVersion: k3k.io/v1beta1
kind: Cluster
metadata:
  name: sandbox
spec:
  mode: virtual
  version: v1.33.1-k3s1
  agents: 2
  clusterCIDR: 10.60.0.0/16,fd00:60::/56
  serviceCIDR: 10.61.0.0/16,fd00:61::/112
  serverArgs:
  - --cluster-init=false
  - --datastore-endpoint=$(DSN)
  serverEnvs:
  - name: DSN
    valueFrom:
      secretKeyRef: {name: database, key: dsn}
