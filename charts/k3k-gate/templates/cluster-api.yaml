{{- if include "k3k-gate.hasController" (list . "cluster-api") }}
{{ include "k3k-gate.crds" (list . "cluster-api") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k3k-gate-cluster-api
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
rules:
  # The guard follows a WorkerPool to its control plane, and that to its Cluster.
  - {apiGroups: [k3k-gate.io], resources: [hostedcontrolplanes], verbs: [get]}
  - {apiGroups: [k3k.io], resources: [clusters], verbs: [get]}
  {{- if .Values.reconciler.enabled }}
  - {apiGroups: [k3k-gate.io], resources: [hostedcontrolplanes, workerpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [k3k-gate.io], resources: [hostedcontrolplanes/status, workerpools/status], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, watch, create, patch, delete]}
  # Adopting a kubeconfig replaces the whole Secret.
  - {apiGroups: [""], resources: [secrets], verbs: [update]}
  # A WorkerPool may name any provider's template. Its CRD says which version to use.
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  {{- end }}
---
{{ include "k3k-gate.binding" (list . "k3k-gate-cluster-api") }}
---
# For Cluster API's own controller, which labels, owns and deletes what a Cluster refers to.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k3k-gate-cluster-api-manager
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
    cluster.x-k8s.io/aggregate-to-manager: "true"
rules:
  - {apiGroups: [k3k-gate.io], resources: [hostedcontrolplanes], verbs: [get, list, watch, patch, update, delete]}
{{- end }}
