{{- with .Values.study }}
{{- if .name }}
# Each pod runs one shard of the study's runs. A restarted pod resumes them from the servers.
apiVersion: batch/v1
kind: Job
{{ include "freshrl.metadata" (list $ (print "study-" $.Release.Revision)) }}
spec:
  completionMode: Indexed
  completions: {{ .shards }}
  parallelism: {{ .shards }}
  backoffLimit: 6
  podReplacementPolicy: Failed # two pods must not launch one run
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
  template:
    metadata:
      labels: {{- include "freshrl.component" (list $ "study") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "freshrl.pod" $ | nindent 6 }}
      nodeSelector: {{ .nodeSelector | default dict | toJson }}
      tolerations: {{ .tolerations | default list | toJson }}
      containers:
        - name: study
          {{- include "freshrl.container" (list $ "cpu") | nindent 10 }}
          args:
            - study
            - {{ empty .file | ternary .name "/etc/freshrl/game/study.toml" | quote }}
            - --dir=/tmp/{{ .name }}
            - --shard=$(JOB_COMPLETION_INDEX)
            - --shards={{ .shards }}
          resources: {{ toJson .resources }}
{{- else if .file }}
{{- fail "set study.name: the names of the study's runs begin with it" }}
{{- end }}
{{- end }}
