{{- if .Values.networkPolicy.enabled }}
# Denies all ingress to this release's pods, except from Prometheus and as the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "freshrl.metadata" (list $ "monitor") }}
spec:
  podSelector:
    matchLabels: {{- include "freshrl.labels" $ | nindent 6 }}
  ingress:
    - ports: [{ port: 9750 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote .Values.networkPolicy.monitoringNamespace }} }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "freshrl.metadata" (list $ "labeling") }}
spec:
  podSelector:
    matchLabels: {{- include "freshrl.component" (list $ "labeling") | nindent 6 }}
  ingress:
    - ports: [{ port: 8750 }]
{{- if include "freshrl.hasTakeover" $ }}
---
# An interactive actor listens on a random port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "freshrl.metadata" (list $ "interactive-actor") }}
spec:
  podSelector:
    matchLabels: {{- include "freshrl.component" (list $ "interactive-actor") | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "freshrl.component" (list $ "labeling") | nindent 14 }}
{{- end }}
{{- if .Values.trial.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "freshrl.metadata" (list $ "trial") }}
spec:
  podSelector:
    matchLabels: {{- include "freshrl.labels" $ | nindent 6 }}
  ingress:
    - ports: [{ port: 5672 }, { port: 9000 }, { port: 5432 }]
      from:
        - podSelector:
            matchLabels: {{- include "freshrl.labels" $ | nindent 14 }}
{{- end }}
{{- end }}
