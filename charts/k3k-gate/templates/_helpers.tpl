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

{{/*
An optional controller's CRDs: include "k3k-gate.crds" (list . "addons")

They are kept when it is turned off, so that nobody's objects are deleted. The guard does go then, and
what a tenant wrote in its absence would be obeyed later. So a policy is kept too, which refuses those
writes for as long as the controller's role is missing.
*/}}
{{- define "k3k-gate.crds" -}}
{{- $kept := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (include "k3k-gate.labels" (first .) | fromYaml) }}
{{- $plurals := list }}
{{- range (first .).Files.Get (printf "crds-optional/%s.yaml" (last .)) | trimPrefix "---\n" | splitList "\n---\n" }}
{{- $crd := merge (fromYaml .) (dict "metadata" $kept) }}
{{- $plurals = append $plurals $crd.spec.names.plural }}
{{ toYaml $crd }}
---
{{- end }}
{{- $name := print "k3k-gate-" (last .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ merge (dict "name" $name) $kept | toJson }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [k3k-gate.io], apiVersions: [v1alpha1], resources: {{ toJson $plurals }}, operations: [CREATE, UPDATE]}
  validations:
    - expression: >-
        (request.operation == 'UPDATE' && object.?spec == oldObject.?spec) ||
        authorizer.serviceAccount({{ (first .).Release.Namespace | quote }}, "k3k-gate")
        .group("k3k-gate.io").resource(request.resource.resource).check("watch").allowed()
      message: k3k-gate's {{ last . }} controller is off, so nobody can check your access to the guest
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ merge (dict "name" $name) $kept | toJson }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
