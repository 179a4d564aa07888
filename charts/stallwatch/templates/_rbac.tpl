{{/*
A role and its binding. Takes (dict "root" $ "component" C "suffix" S "namespace" N "rules" YAML).
With no namespace they are cluster-wide.
*/}}
{{- define "stallwatch.grant" -}}
{{- $account := printf "%s-%s" (include "stallwatch.name" .root) .component -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $account }}{{ $.suffix }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "stallwatch.labels" (list $.root $.component) | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- $.rules | trim | nindent 2 }}
{{- else }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $account }}{{ $.suffix }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.root.Release.Namespace }} }
{{- end }}
{{- end }}
{{- end }}

{{/* Each component's rules: across the cluster, where workflows run, and in the release's own namespace. */}}

{{- define "stallwatch.rules.webhook.cluster" -}}
- { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
{{- if include "stallwatch.keepsBundle" . }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ include "stallwatch.name" . }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{- define "stallwatch.rules.webhook.work" -}}
- { apiGroups: [argoproj.io], resources: [workflows], verbs: [get] }
{{- end }}

{{- define "stallwatch.rules.webhook.own" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "stallwatch.name" . }}-state]
  verbs: [list, watch]
{{- if include "stallwatch.selfManaged" . }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "stallwatch.tlsSecret" . }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{- define "stallwatch.rules.watchdog.cluster" -}}
- { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
{{- /* `helm upgrade --reuse-values` from a release that had no such value leaves it unset. */}}
{{- if ne (toString .Values.watchdog.readNodes) "false" }}
- { apiGroups: [""], resources: [nodes], verbs: [get, list] }
{{- end }}
{{- end }}

{{- define "stallwatch.rules.watchdog.work" -}}
- { apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete] }
- { apiGroups: [""], resources: [pods/status], verbs: [patch] }
- { apiGroups: [""], resources: [events], verbs: [list, watch, create, patch] }
- { apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, patch] }
- { apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch] }
- { apiGroups: [argoproj.io], resources: [workflowtasksets], verbs: [get, patch] }
{{- end }}

{{- define "stallwatch.rules.watchdog.own" -}}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "stallwatch.name" . }}-state]
  verbs: [get, list, watch, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "stallwatch.name" . }}-watchdog]
  verbs: [get, patch]
{{- /* The chart ships the Lease, but Argo CD leaves Leases out of a sync by default. */}}
- { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
{{- end }}
