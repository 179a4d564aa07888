{{- $name := include "stallwatch.name" . }}
{{- $metadata := include "stallwatch.metadata" (list . "metrics") | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  # Both Services. Each one's name becomes its job.
  selector:
    matchLabels:
      {{- omit (include "stallwatch.selector" (list $ "metrics") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      # Keeps `namespace` as the step's. Otherwise Prometheus would put stallwatch's own there.
      honorLabels: true
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $file := regexReplaceAll "stallwatch-(watchdog|webhook)" ($.Files.Get "files/alerts.yaml") (print $name "-${1}") | fromYaml }}
{{- $all := (first $file.groups).rules }}
{{- /* `helm upgrade --reuse-values` from a release that had no longWait or runbookUrl leaves them unset. */}}
{{- $longWait := 0 }}
{{- range regexFindAll "[0-9]+[dhm]" (.longWait | default "") -1 }}
{{- $longWait = add $longWait (mul (regexFind "[0-9]+" . | atoi) (get (dict "d" 86400 "h" 3600 "m" 60) (trunc -1 .))) }}
{{- end }}
{{- $runbook := .runbookUrl }}
{{- $known := list }}
{{- $rules := list }}
{{- range $rule := $all }}
{{- $known = append $known $rule.alert }}
{{- if $rule.labels.namespace }}
{{- $_ := set $rule.labels "namespace" $.Release.Namespace }}
{{- end }}
{{- if $runbook }}
{{- $_ := set $rule.annotations "runbook_url" (print $runbook "#" (lower $rule.alert)) }}
{{- end }}
{{- if and $longWait (eq $rule.alert "StallwatchLongWait") }}
{{- $_ := set $rule "expr" (regexReplaceAll "[0-9]+$" $rule.expr (toString $longWait)) }}
{{- end }}
{{- if not (has $rule.alert $.Values.monitoring.prometheusRule.without) }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- range .without }}
{{- if not (has . $known) }}
{{- fail (printf "monitoring.prometheusRule.without: there is no alert %s; the alerts are %s" . (join ", " $known)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  groups:
    {{- list (dict "name" $name "rules" $rules) | toYaml | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (deepCopy $metadata) (dict "labels" .labels) | toYaml | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  stallwatch.json: {{ $.Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
