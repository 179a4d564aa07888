{{- define "stallwatch.configurationMetadata" -}}
name: {{ include "stallwatch.name" . }}
labels:
  {{- include "stallwatch.labels" (list . "webhook") | nindent 2 }}
annotations:
  {{- /* Or AKS adds to the selectors, which shows as drift. They already leave out kube-system. */}}
  admissions.enforcer/disabled: "true"
  {{- if .Values.certificates.certManager.enabled }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "stallwatch.tlsSecret" . }}
  {{- end }}
{{- end }}

{{/* Takes (list $ PATH). */}}
{{- define "stallwatch.call" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 3
matchPolicy: Equivalent
clientConfig:
  service:
    namespace: {{ quote $.Release.Namespace }}
    name: {{ include "stallwatch.name" $ }}-webhook
    port: 443
    path: {{ last . }}
  {{- with $.Values.certificates.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* A selector cannot ignore case, so the webhook reads the label's value itself. */}}
{{- define "stallwatch.optedIn" -}}
namespaceSelector:
  matchExpressions:
    - { key: stallwatch.io/mode, operator: Exists }
    - { key: stallwatch.io/mode, operator: NotIn, values: ["off", "Off", "OFF"] }
    - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system] }
    {{- with .Values.namespaces }}
    - { key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }} }
    {{- end }}
{{- end }}

{{/* Empty before Kubernetes 1.28. Conditions only save calls: the webhook allows whatever they would filter out. */}}
{{- define "stallwatch.hasMatchConditions" -}}
{{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}true{{ end -}}
{{- end }}

{{/* Argo's status has no subresource, so each of the controller's passes is an update of the whole object. */}}
{{- define "stallwatch.notOnlyStatus" -}}
name: not-only-status
expression: >-
  request.operation != 'UPDATE'
  {{- range list "spec" "metadata.annotations" "metadata.labels" }}
  || (has(object.{{ . }}) ? object.{{ . }} : {}) != (has(oldObject.{{ . }}) ? oldObject.{{ . }} : {})
  {{- end }}
{{- end }}
