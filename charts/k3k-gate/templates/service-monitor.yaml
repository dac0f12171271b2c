{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: k3k-gate-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "k3k-gate.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # An unready pod is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  selector: {{- include "k3k-gate.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 8080}
    {{- if .Values.reconciler.enabled }}
    - {name: reconciler, port: 8081}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: k3k-gate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "k3k-gate.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "k3k-gate.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: webhook
    {{- if .Values.reconciler.enabled }}
    - port: reconciler
    {{- end }}
{{- end }}
