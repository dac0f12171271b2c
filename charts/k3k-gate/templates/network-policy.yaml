{{- if .Values.networkPolicy.enabled }}
# Ingress only: the reconciler dials guests in every namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "k3k-gate.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "k3k-gate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.webhook.port }}}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: 8080}, {port: 8081}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
