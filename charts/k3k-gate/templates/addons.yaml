{{- if include "k3k-gate.hasController" (list . "addons") }}
{{ include "k3k-gate.crds" (list . "addons") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k3k-gate-addons
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
rules:
  # The webhook looks for the Cluster's flags, and for a second CNI.
  - {apiGroups: [k3k.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [k3k-gate.io], resources: [guestaddons], verbs: [list]}
  {{- if .Values.reconciler.enabled }}
  - {apiGroups: [k3k-gate.io], resources: [guestaddons], verbs: [get, watch, patch]}
  - {apiGroups: [k3k-gate.io], resources: [guestaddons/status], verbs: [patch]}
  # Bundles are read by name. The watch asks for metadata only.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  {{- end }}
---
{{ include "k3k-gate.binding" (list . "k3k-gate-addons") }}
{{- end }}
