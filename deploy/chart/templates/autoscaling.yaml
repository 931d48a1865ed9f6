{{- with .Values.labeling }}
{{- if .autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "freshrl.metadata" (list $ "labeling") }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-labeling }
  minReplicas: {{ max 1 .replicas }}
  maxReplicas: {{ .autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: {{ .autoscaling.cpuPercent }} } }
{{- end }}
{{- end }}
{{- with .Values.actor }}
{{- if .autoscaling.enabled }}
{{- $pods := printf "{namespace=%q,pod=~\"%s-(actor|learner)-[^-]+-[^-]+\"}" $.Release.Namespace $.Release.Name }}
---
# The query estimates the number of busy actors needed to saturate the learner: the current number, divided by the
# learner's utilization. Queue depth is not a usable signal, because actors collect only on the learner's request.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "freshrl.metadata" (list $ "actor") }}
spec:
  scaleTargetRef: { name: {{ $.Release.Name }}-actor }
  minReplicaCount: {{ max 1 .replicas }}
  maxReplicaCount: {{ .autoscaling.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "set actor.autoscaling.prometheus to Prometheus's URL" .autoscaling.prometheus | quote }}
        threshold: "0.7"
        ignoreNullValues: "false" # if the pods are not scraped, report an error instead of scaling to the minimum
        query: >-
          sum(rate(freshrl_actor_playing_seconds_total{{ $pods }}[2m]))
          / clamp_min(1 - sum(rate(freshrl_learner_starved_seconds_total{{ $pods }}[2m])), 0.25)
{{- end }}
{{- end }}
