{{- if .Values.trial.enabled }}
{{- $secret := print .Release.Name "-trial" }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "AWS_SECRET_ACCESS_KEY" "" | b64dec }}
{{- /* With a cluster, a lookup without a name returns a list object, even of no items. */}}
{{- if not (or .Values.trial.password $stored (lookup "v1" "Secret" .Release.Namespace "")) }}
{{- fail "set trial.password: without a cluster connection, as in `helm template`, the stored password cannot be read" }}
{{- end }}
{{- if and .Values.trial.password $stored (ne .Values.trial.password $stored) }}
{{- fail (printf "trial.password differs from the password in Secret %s, which the trial's volumes require" $secret) }}
{{- end }}
{{- $password := .Values.trial.password | default $stored | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
{{ include "freshrl.metadata" (list $ "trial") }}
  annotations: { helm.sh/resource-policy: keep } # the volumes outlive the release, and require this password
stringData:
  FRESHRL_BUS: amqp://freshrl:{{ $password }}@{{ .Release.Name }}-rabbitmq:5672/
  FRESHRL_DATABASE: postgresql://freshrl:{{ $password }}@{{ .Release.Name }}-postgres:5432/freshrl
  AWS_ACCESS_KEY_ID: freshrl
  AWS_SECRET_ACCESS_KEY: {{ quote $password }}
{{- $servers := dict
  "rabbitmq" (dict "port" 5672 "uid" 999 "data" "/var/lib/rabbitmq/mnesia" "user" "RABBITMQ_DEFAULT_USER" "password" "RABBITMQ_DEFAULT_PASS")
  "minio" (dict "port" 9000 "uid" 1000 "data" "/data" "user" "MINIO_ROOT_USER" "password" "MINIO_ROOT_PASSWORD" "args" (list "server" "/data" "--certs-dir" "/tmp"))
  "postgres" (dict "port" 5432 "uid" 999 "data" "/var/lib/postgresql" "user" "POSTGRES_USER" "password" "POSTGRES_PASSWORD")
}}
{{- range $name, $its := $servers }}
---
apiVersion: v1
kind: Service
{{ include "freshrl.metadata" (list $ $name) }}
spec:
  selector: {{- include "freshrl.component" (list $ $name) | nindent 4 }}
  ports: [{ port: {{ $its.port }} }]
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "freshrl.metadata" (list $ $name) }}
spec:
  serviceName: {{ $.Release.Name }}-{{ $name }}
  selector:
    matchLabels: {{- include "freshrl.component" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "freshrl.component" (list $ $name) | nindent 8 }}
    spec:
      {{- include "freshrl.restrictedPod" $its.uid | nindent 6 }}
      containers:
        - name: {{ $name }}
          image: {{ get $.Values.trial.images $name | quote }}
          args: {{ $its.args | default list | toJson }}
          {{- include "freshrl.restrictedContainer" false | nindent 10 }}
          env:
            - { name: {{ $its.user }}, value: freshrl }
            - name: {{ $its.password }}
              valueFrom: { secretKeyRef: { name: {{ $secret }}, key: AWS_SECRET_ACCESS_KEY } }
          readinessProbe: { tcpSocket: { port: {{ $its.port }} } }
          resources: { requests: { cpu: 200m, memory: 256Mi }, limits: { memory: 2Gi } }
          volumeMounts: [{ name: data, mountPath: {{ $its.data }} }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ quote $.Values.trial.storage }} } }
{{- end }}
{{- end }}
