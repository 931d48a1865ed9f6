{{- $services := dict "actor" .Values.actor "learner" .Values.learner "fnn-trainer" .Values.fnnTrainer "labeling" .Values.labeling }}
{{- if include "freshrl.hasTakeover" $ }}
{{- $_ := set $services "interactive-actor" .Values.interactiveActor }}
{{- end }}
{{- range $name, $its := $services }}
{{- $page := eq $name "labeling" }}
{{- $alone := not (hasKey $its "replicas") }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "freshrl.metadata" (list $ $name) }}
spec:
  {{- if $alone }}
  replicas: 1
  strategy: { type: Recreate }
  {{- else if not ($its.autoscaling).enabled }}
  replicas: {{ $its.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "freshrl.component" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "freshrl.component" (list $ $name) | nindent 8 }}
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9750" }
    spec:
      {{- include "freshrl.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: 20
      nodeSelector: {{ $its.nodeSelector | default dict | toJson }}
      tolerations: {{ $its.tolerations | default list | toJson }}
      containers:
        - name: {{ $name }}
          {{- include "freshrl.container" (list $ ($page | ternary "labeling" (empty $its.gpu | ternary "cpu" "cuda"))) | nindent 10 }}
          args:
            - serve
            - {{ $name }}
            - --wait
            - --host=0.0.0.0
            - --monitor-port=9750
            - --hung-seconds={{ $.Values.hungSeconds }}
            {{- if $page }}
            - --port=8750
            {{- end }}
          ports:
            - { name: monitor, containerPort: 9750 }
            {{- if $page }}
            - { name: page, containerPort: 8750 }
            {{- end }}
          {{- $gpu := empty $its.gpu | ternary dict (dict "limits" (dict "nvidia.com/gpu" 1)) }}
          resources: {{ merge $gpu $its.resources | toJson }}
          startupProbe: { httpGet: { path: /healthz, port: monitor }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: monitor }, periodSeconds: 10, timeoutSeconds: 5 }
          {{- if $page }}
          readinessProbe: { httpGet: { path: /healthz, port: page }, periodSeconds: 3, timeoutSeconds: 3 }
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } } # until the pod is removed from the Service's endpoints
          {{- end }}
---
# The learner and the FNN trainer resume from the store, so they may also be evicted.
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "freshrl.metadata" (list $ $name) }}
spec:
  maxUnavailable: {{ eq $name "actor" | ternary "50%" 1 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "freshrl.component" (list $ $name) | nindent 6 }}
{{- end }}
