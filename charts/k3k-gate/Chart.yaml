apiVersion: v2
name: k3k-gate
description: Admission webhook and reconciler for k3k Clusters
type: application
version: 0.1.0
appVersion: 0.1.0
# matchConditions became stable in 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [k3k, k3s, admission-webhook]
