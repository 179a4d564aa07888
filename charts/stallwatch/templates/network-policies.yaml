{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- range $component := include "stallwatch.deployments" . | splitList " " }}
{{- $tester := dict "podSelector" (dict "matchLabels" (include "stallwatch.selector" (list $ "test") | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stallwatch.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stallwatch.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- if eq $component "webhook" }}
    - ports:
        - { port: {{ $.Values.webhook.port }}, protocol: TCP }
      {{- with $policy.webhookFrom }}
      from:
        {{- append . $tester | toYaml | nindent 8 }}
      {{- end }}
    {{- end }}
    - ports:
        - { port: {{ (get $.Values $component).metricsPort }}, protocol: TCP }
        {{- if $.Values.watchdog.sidecar }}
        - { port: {{ $.Values.watchdog.metricsPort }}, protocol: TCP }
        {{- end }}
      {{- with $policy.metricsFrom }}
      from:
        {{- append . $tester | toYaml | nindent 8 }}
      {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
