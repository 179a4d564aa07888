apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stallwatch.metadata" (list . "policy") | nindent 2 }}
  {{- with .Values.namespaces }}
  {{- /* Where releases share a cluster, the commands tell by this whose policy a namespace has. */}}
  annotations:
    stallwatch.io/namespaces: {{ join "," . | quote }}
  {{- end }}
data:
  policy.yaml: |
    {{- .Values.policy | default dict | toYaml | nindent 4 }}
