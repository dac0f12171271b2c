{{- if include "k3k-gate.hasController" (list . "private-access") }}
{{ include "k3k-gate.crds" (list . "private-access") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k3k-gate-private-access
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
rules:
  # The cluster-missing rule.
  - {apiGroups: [k3k.io], resources: [clusters], verbs: [get]}
  {{- if .Values.reconciler.enabled }}
  - {apiGroups: [k3k-gate.io], resources: [privateaccesses], verbs: [get, list, watch, patch]}
  - {apiGroups: [k3k-gate.io], resources: [privateaccesses/status], verbs: [patch]}
  # The proxy. Its Secret is covered by the main role.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch]}
  - {apiGroups: [netbird.io], resources: [setupkeys], verbs: [get, create, patch, delete]}
  {{- end }}
---
{{ include "k3k-gate.binding" (list . "k3k-gate-private-access") }}
{{- end }}
