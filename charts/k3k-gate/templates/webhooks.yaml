{{/* caBundle is left out, not even empty: it belongs to the process, or to cert-manager. */}}

{{- define "k3k-gate.webhookMetadata" -}}
metadata:
  name: k3k-gate
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* How to call a path of ours: include "k3k-gate.call" (list . "/mutate") */}}
{{- define "k3k-gate.call" -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
clientConfig:
  service: {name: k3k-gate, namespace: {{ (first .).Release.Namespace | quote }}, port: 443, path: {{ last . }}}
{{- end }}

{{- define "k3k-gate.matchClusters" -}}
rules:
  - apiGroups: [k3k.io]
    apiVersions: [v1beta1]
    resources: [clusters]
    operations: [CREATE, UPDATE]
    scope: Namespaced
{{- with .Values.webhook.namespaceSelector }}
namespaceSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- $guarded := list }}
{{- range $controller, $resources := dict "addons" (list "guestaddons") "cluster-api" (list "hostedcontrolplanes" "workerpools") "private-access" (list "privateaccesses") }}
{{- if include "k3k-gate.hasController" (list $ $controller) }}
{{- $guarded = concat $guarded $resources }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "k3k-gate.webhookMetadata" . }}
webhooks:
  # Fails open: validation sees the final object.
  - name: mutate.k3k-gate.io
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.mutateTimeoutSeconds }}
    {{- include "k3k-gate.call" (list . "/mutate") | nindent 4 }}
    {{- include "k3k-gate.matchClusters" . | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "k3k-gate.webhookMetadata" . }}
webhooks:
  - name: validate.k3k-gate.io
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhook.validateTimeoutSeconds }}
    {{- include "k3k-gate.call" (list . "/validate") | nindent 4 }}
    {{- include "k3k-gate.matchClusters" . | nindent 4 }}
    # What these skip goes on working while we are down.
    matchConditions:
      - name: changes-what-the-rules-read
        expression: >-
          request.operation != 'UPDATE' ||
          object.?spec != oldObject.?spec ||
          object.metadata.?annotations[?'k3k-gate.io/per-server-port'] !=
          oldObject.metadata.?annotations[?'k3k-gate.io/per-server-port']
      # To add its finalizer k3k rewrites the whole Cluster, spelling out spec.persistence.
      - name: not-an-update-by-k3k
        expression: >-
          request.operation != 'UPDATE' ||
          request.userInfo.username != 'system:serviceaccount:{{ .Values.k3k.namespace }}:{{ .Values.k3k.serviceAccount }}'
      - name: not-terminating-or-changes-a-secret-reference
        expression: >-
          request.operation != 'UPDATE' ||
          !has(oldObject.metadata.deletionTimestamp) ||
          object.?spec.?addons.orValue([]) != oldObject.?spec.?addons.orValue([]) ||
          object.?spec.?secretMounts.orValue([]) != oldObject.?spec.?secretMounts.orValue([]) ||
          object.?spec.?tokenSecretRef != oldObject.?spec.?tokenSecretRef ||
          object.?spec.?customCAs != oldObject.?spec.?customCAs
  {{- with $guarded }}
  # These kinds hand out power over a guest, so no namespace and no user is exempt.
  - name: guard.k3k-gate.io
    failurePolicy: Fail
    timeoutSeconds: {{ $.Values.webhook.validateTimeoutSeconds }}
    {{- include "k3k-gate.call" (list $ "/validate") | nindent 4 }}
    rules:
      - apiGroups: [k3k-gate.io]
        apiVersions: [v1alpha1]
        resources: {{ toJson . }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      - name: changes-the-spec
        expression: request.operation != 'UPDATE' || object.?spec != oldObject.?spec
  {{- end }}
