apiVersion: v1
kind: Service
{{ include "freshrl.metadata" (list $ "labeling") }}
spec:
  selector: {{- include "freshrl.component" (list $ "labeling") | nindent 4 }}
  ports: [{ name: page, port: 8750, targetPort: page }]
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "freshrl.metadata" (list $ "labeling") }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ .tlsSecret | default (print $.Release.Name "-tls") | quote }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ $.Release.Name }}-labeling, port: { name: page } } }
{{- end }}
{{- end }}
