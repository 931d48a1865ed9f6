{{- define "freshrl.labels" -}}
app.kubernetes.io/name: freshrl
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The next two templates take (list $ COMPONENT). */}}
{{- define "freshrl.component" -}}
{{ include "freshrl.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "freshrl.metadata" -}}
metadata:
  name: {{ (first .).Release.Name }}-{{ last . }}
  labels: {{- include "freshrl.component" . | nindent 4 }}
{{- end }}

{{- define "freshrl.run" -}}
{{ .Values.run | default .Release.Name }}
{{- end }}

{{- define "freshrl.serviceAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{ $account.name | default ($account.create | ternary (print .Release.Name "-freshrl") "default") | quote }}
{{- end }}

{{/* Pod fields required by the `restricted` Pod Security level. Takes the user id. */}}
{{- define "freshrl.restrictedPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* Container fields required by the same level. Takes the value of readOnlyRootFilesystem. */}}
{{- define "freshrl.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
  readOnlyRootFilesystem: {{ . }}
{{- end }}

{{- define "freshrl.pod" -}}
{{ include "freshrl.restrictedPod" 10001 }}
serviceAccountName: {{ include "freshrl.serviceAccount" . }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
volumes:
  - { name: scratch, emptyDir: {} }
  - { name: game, configMap: { name: {{ .Release.Name }}-game } }
  {{- with .Values.servers.caSecret }}
  - { name: ca, secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
  {{- end }}
{{- end }}

{{/* Takes (list $ FLAVOUR). */}}
{{- define "freshrl.container" -}}
{{- $ := first . -}}
{{- $trial := $.Values.trial.enabled -}}
image: {{ printf "%s:%s-%s" $.Values.image.repository ($.Values.image.version | default $.Chart.AppVersion) (last .) | quote }}
{{ include "freshrl.restrictedContainer" true }}
envFrom:
  - secretRef:
      name: {{ $trial | ternary (print $.Release.Name "-trial") $.Values.servers.secret | required "set servers.secret, or trial.enabled" | quote }}
env:
  - { name: HOME, value: /tmp }
  - { name: FRESHRL_RUN, value: {{ include "freshrl.run" $ | quote }} }
  - { name: FRESHRL_STORE, value: {{ quote $.Values.servers.store }} }
  - name: FRESHRL_S3_ENDPOINT
    value: {{ $trial | ternary (print "http://" $.Release.Name "-minio:9000") $.Values.servers.s3Endpoint | quote }}
  {{- with $.Values.servers.s3Region }}
  - { name: AWS_REGION, value: {{ quote . }} }
  {{- end }}
  {{- if eq (last .) "cuda" }}
  - { name: FRESHRL_DEVICE, value: cuda }
  {{- end }}
  - { name: FORWARDED_ALLOW_IPS, value: {{ quote $.Values.labeling.trustedProxies }} }
  {{- if $.Values.servers.caSecret }}
  - { name: SSL_CERT_FILE, value: /etc/freshrl/ca/ca.crt }
  - { name: PGSSLROOTCERT, value: /etc/freshrl/ca/ca.crt }
  {{- end }}
volumeMounts:
  - { name: scratch, mountPath: /tmp }
  - { name: game, mountPath: /etc/freshrl/game, readOnly: true }
  {{- if $.Values.servers.caSecret }}
  - { name: ca, mountPath: /etc/freshrl/ca, readOnly: true }
  {{- end }}
{{- end }}
