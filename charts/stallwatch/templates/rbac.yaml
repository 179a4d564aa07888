{{- range $component := list "webhook" "watchdog" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stallwatch.metadata" (list $ $component) | nindent 2 }}

{{- $places := dict "cluster" (list "") "work" ($.Values.namespaces | default (list "")) "own" (list $.Release.Namespace) }}
{{- range $scope, $namespaces := $places }}
{{- with $rules := include (printf "stallwatch.rules.%s.%s" $component $scope) $ }}
{{- range $namespaces }}
{{- include "stallwatch.grant" (dict "root" $ "component" $component "suffix" (print "-" $scope) "namespace" . "rules" $rules) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if and .Values.namespaces (not (has "default" .Values.namespaces)) (ne (toString .Values.watchdog.readNodes) "false") }}
{{- /* Kubernetes keeps the Events of Nodes there. */}}
{{- $rules := `- { apiGroups: [""], resources: [events], verbs: [create, patch] }` }}
{{- include "stallwatch.grant" (dict "root" $ "component" "watchdog" "suffix" "-node-events" "namespace" "default" "rules" $rules) }}
{{- end }}

{{- if .Values.watchdog.sidecar }}
{{- /* A pod has one account. This token lets the sidecar keep its own, out of reach of the container that takes calls. */}}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stallwatch.metadata" (list . "watchdog") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "stallwatch.name" . }}-watchdog
type: kubernetes.io/service-account-token
{{- end }}
