{{/*
Objects are named k3k-gate whatever the release is called: a cluster has one installation, and the
process finds its webhook configurations by that name.
*/}}

{{- define "k3k-gate.selector" -}}
app.kubernetes.io/name: k3k-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "k3k-gate.labels" -}}
{{ include "k3k-gate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object, at the top level of a manifest. */}}
{{- define "k3k-gate.metadata" -}}
metadata:
  name: k3k-gate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
{{- end }}

{{/* Whether an optional controller is on: if include "k3k-gate.hasController" (list . "addons") */}}
{{- define "k3k-gate.hasController" -}}
{{- if has (last .) (((first .).Values.config).controllers | default list) }}true{{ end }}
{{- end }}

{{/* Gives us the ClusterRole of this name: include "k3k-gate.binding" (list . "k3k-gate-addons") */}}
{{- define "k3k-gate.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ last . }}
  labels: {{- include "k3k-gate.labels" (first .) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ last . }}}
subjects:
  - {kind: ServiceAccount, name: k3k-gate, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{- define "k3k-gate.settings" -}}
{{ .Values.config | default dict | toYaml }}
{{- end }}

{{/* What the two containers share. */}}
{{- define "k3k-gate.container" -}}
{{- with .Values.image -}}
{{- $version := ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) (empty .digest) -}}
image: {{ print .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
env:
  - {name: K3K_GATE_CONFIG, value: /etc/k3k-gate/settings/settings.yaml}
  - {name: K3K_GATE_LOG_FORMAT, value: {{ .Values.log.format }}}
  - {name: K3K_GATE_LOG_LEVEL, value: {{ .Values.log.level }}}
  # By default there is a thread for each of the node's cores.
  - {name: TOKIO_WORKER_THREADS, value: "4"}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
