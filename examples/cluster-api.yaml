# Machines for the k3k Cluster of hcp.yaml. Needs the cluster-api controller, Cluster API, and an
# infrastructure provider whose machines run cloud-init and systemd.
apiVersion: k3k-gate.io/v1alpha1
kind: HostedControlPlane
metadata:
  name: edge-control-plane
spec:
  clusterName: edge
  # As your provider writes it in spec.providerID of its machines.
  providerID: "hcloud://{{ ds.meta_data.instance_id }}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: edge
spec:
  controlPlaneRef: {apiGroup: k3k-gate.io, kind: HostedControlPlane, name: edge-control-plane}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: HetznerCluster, name: edge}
---
# Either this, whose machines share a token...
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: general
spec:
  clusterName: edge
  replicas: 2
  selector: {matchLabels: {pool: general}}
  template:
    metadata: {labels: {pool: general}}
    spec:
      clusterName: edge
      bootstrap: {dataSecretName: edge-control-plane-join}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: HCloudMachineTemplate, name: small}
---
# ...or this, whose machines each get their own.
apiVersion: k3k-gate.io/v1alpha1
kind: WorkerPool
metadata:
  name: workers
spec:
  controlPlaneName: edge-control-plane
  replicas: 3
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: HCloudMachineTemplate, name: small}
  failureDomains: [fsn1, nbg1]
  machineLabels: {node-role.kubernetes.io/worker: ""}
  nodeDrainTimeoutSeconds: 300
