apiVersion: v1
kind: ServiceAccount
{{ include "k3k-gate.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: k3k-gate
  labels: {{- include "k3k-gate.labels" . | nindent 4 }}
rules:
  # The snapshot of the host.
  - {apiGroups: [""], resources: [namespaces, nodes, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [k3k.io], resources: [clusters, virtualclusterpolicies], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  # Whether a requester may read the Secrets that their object names.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if not .Values.tls.secretName }}
  # caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [k3k-gate]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if .Values.reconciler.enabled }}
  # The reconciler. It reads Secrets by name, and never lists or watches them.
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [k3k.io], resources: [clusters], verbs: [get, patch]}
  - {apiGroups: [k3k.io], resources: [clusters/status], verbs: [patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  {{- end }}
---
{{ include "k3k-gate.binding" (list . "k3k-gate") }}
{{- if or .Values.reconciler.enabled (not .Values.tls.secretName) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "k3k-gate.metadata" . }}
# RBAC cannot limit `create` to a name.
rules:
  {{- if not .Values.tls.secretName }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [k3k-gate-tls], verbs: [get, list, watch, update]}
  {{- end }}
  {{- if .Values.reconciler.enabled }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [k3k-gate], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "k3k-gate.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: k3k-gate}
subjects:
  - {kind: ServiceAccount, name: k3k-gate, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
