apiVersion: v1
kind: Service
{{ include "k3k-gate.metadata" . }}
spec:
  selector: {{- include "k3k-gate.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
