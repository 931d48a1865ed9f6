apiVersion: v1
kind: ConfigMap
{{ include "freshrl.metadata" (list $ "game") }}
data:
  game.toml: {{ quote .Values.gameFile }}
  study.toml: {{ quote .Values.study.file }}
---
# Creates the run, and migrates the database. The services run with --wait, so they need no start order.
apiVersion: batch/v1
kind: Job
{{ include "freshrl.metadata" (list $ (print "init-" .Release.Revision)) }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "freshrl.component" (list $ "init") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "freshrl.pod" $ | nindent 6 }}
      containers:
        - name: init
          {{- include "freshrl.container" (list $ "cpu") | nindent 10 }}
          args:
            - init
            - {{ empty .Values.gameFile | ternary .Values.game "/etc/freshrl/game/game.toml" | quote }}
            - --wait
            - --dir={{ include "freshrl.run" $ }}
            {{- range $name, $value := .Values.settings }}
            - {{ printf "--set=%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 2Gi } }
