apiVersion: apps/v1
kind: Deployment
{{ include "k3k-gate.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  # An old pod goes only once every node has had time to learn of its successor.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "k3k-gate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "k3k-gate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ include "k3k-gate.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: k3k-gate
      # Our own Service would add variables that start with K3K_GATE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.webhook.shutdownDelaySeconds 25 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          {{- include "k3k-gate.container" . | nindent 10 }}
          args:
            - serve
            - --only=webhook
            - --listen=:{{ .Values.webhook.port }}
            - --shutdown-delay={{ .Values.webhook.shutdownDelaySeconds }}s
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/k3k-gate/tls/tls.crt
            - --tls-key=/etc/k3k-gate/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/etc/k3k-gate/client-ca/ca.crt
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
            - {name: webhook, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: webhook}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: webhook}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.webhook.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/k3k-gate/settings, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/k3k-gate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/k3k-gate/client-ca, readOnly: true}
            {{- end }}
        {{- if .Values.reconciler.enabled }}
        # No readiness probe: the reconciler's troubles must not take the webhook out of the Service.
        - name: reconciler
          {{- include "k3k-gate.container" . | nindent 10 }}
          args: [serve, --only=reconciler, "--admin-listen=:8081"]
          ports:
            - {name: reconciler, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /livez, port: reconciler}
            timeoutSeconds: 5
            failureThreshold: 12
          resources: {{- toYaml .Values.reconciler.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/k3k-gate/settings, readOnly: true}
        {{- end }}
      volumes:
        - {name: settings, configMap: {name: k3k-gate}}
        {{- with .Values.tls.secretName }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.clientCAConfigMap }}
        - {name: client-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "k3k-gate.selector" . | nindent 14 }}
        {{- end }}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
