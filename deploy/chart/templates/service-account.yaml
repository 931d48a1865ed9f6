{{- if .Values.serviceAccount.create }}
# The identity to which a cloud binds a role. It has no permissions in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "freshrl.serviceAccount" $ }}
  labels: {{- include "freshrl.labels" $ | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
