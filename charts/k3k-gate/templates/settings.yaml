apiVersion: v1
kind: ConfigMap
{{ include "k3k-gate.metadata" . }}
data:
  settings.yaml: | {{- include "k3k-gate.settings" . | nindent 4 }}
