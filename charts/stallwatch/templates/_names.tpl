{{/* Short enough to take the longest suffix and still be the name of a Service. */}}
{{- define "stallwatch.name" -}}
{{- $name := ternary .Release.Name (printf "%s-stallwatch" .Release.Name) (contains "stallwatch" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{/* This and the next two take (list $ COMPONENT). The commands find an installation by these labels. */}}
{{- define "stallwatch.selector" -}}
app.kubernetes.io/name: stallwatch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "stallwatch.labels" -}}
{{- $ := first . -}}
{{ include "stallwatch.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "stallwatch.metadata" -}}
name: {{ include "stallwatch.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "stallwatch.labels" . | nindent 2 }}
{{- end }}

{{/* The components that have pods of their own, separated by blanks. */}}
{{- define "stallwatch.deployments" -}}
webhook{{ if not .Values.watchdog.sidecar }} watchdog{{ end }}
{{- end }}

{{/* Empty unless the webhook issues its own certificates. */}}
{{- define "stallwatch.selfManaged" -}}
{{- if not (or .Values.certificates.certManager.enabled .Values.certificates.existingSecret) }}true{{ end -}}
{{- end }}

{{/* Empty unless the webhook writes the caBundle. */}}
{{- define "stallwatch.keepsBundle" -}}
{{- if not (or .Values.certificates.certManager.enabled .Values.certificates.caBundle) }}true{{ end -}}
{{- end }}

{{- define "stallwatch.tlsSecret" -}}
{{- $suffix := ternary "serving" "tls" .Values.certificates.certManager.enabled -}}
{{- .Values.certificates.existingSecret | default (printf "%s-%s" (include "stallwatch.name" .) $suffix) -}}
{{- end }}

{{- define "stallwatch.host" -}}
{{ include "stallwatch.name" . }}-webhook.{{ .Release.Namespace }}.svc
{{- end }}
