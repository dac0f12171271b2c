{{- if .Values.alerts.enabled }}
{{- if not .Values.serviceMonitor.enabled }}
{{- fail "alerts.enabled needs serviceMonitor.enabled, which collects the metrics" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: k3k-gate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "k3k-gate.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: k3k-gate
      rules:
        - alert: K3kGateDown
          expr: absent(up{job="k3k-gate", endpoint="webhook"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No k3k-gate webhook is up, so Clusters cannot be created or changed.
        - alert: K3kGateCertificateExpiring
          expr: min(k3k_gate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A k3k-gate webhook has no certificate, or one that expires within a week.
        - alert: K3kGateSlowReviews
          expr: histogram_quantile(0.99, sum by (le) (rate(k3k_gate_review_duration_seconds_bucket[10m]))) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: More than one admission review in a hundred takes over a second.
        {{- if .Values.reconciler.enabled }}
        - alert: K3kGateNoLeader
          expr: absent(k3k_gate_leader == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No k3k-gate reconciler holds the Lease, so endpoints and join tokens go stale.
        - alert: K3kGateClusterNotJoinable
          expr: max(k3k_gate_clusters{condition=~"EndpointsPublished|RegistrationReady", status="False"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Workers cannot join an hcp cluster. `k3k-gate status NAME` says why.
        {{- end }}
{{- end }}
