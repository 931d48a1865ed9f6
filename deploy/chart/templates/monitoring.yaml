{{- $kind := "monitoring.coreos.com/v1/PodMonitor" }}
{{- $enabled := toString .Values.podMonitor.enabled }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has $kind)) }}
# Prometheus Operator ignores the pods' prometheus.io annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "freshrl.metadata" (list $ "services") }}
  {{- with .Values.podMonitor.labels }}
  {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {{- include "freshrl.labels" $ | nindent 6 }}
  podMetricsEndpoints:
    - { port: monitor, interval: 30s } # the actors' autoscaler takes rates over two minutes
{{- end }}
