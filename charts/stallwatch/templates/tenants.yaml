{{- /* `helm upgrade --reuse-values` from a release that had no such values leaves them unset. */}}
{{- $tenants := .Values.tenants | default dict }}
{{- if ne (toString $tenants.enabled) "false" }}
{{- $name := include "stallwatch.name" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-tenant
  labels:
    {{- include "stallwatch.labels" (list . "tenant") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  {{- /* Through a RoleBinding, this is the binding's own Namespace alone. */}}
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
  {{- /*
  No object can have this name, so the rule grants nothing. A tenant cannot look for ConfigMaps outside its namespace,
  but can list its own permissions, and the commands learn from this one where the policy file is.
  */}}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stallwatch.io/policy/{{ .Release.Namespace }}/{{ $name }}-policy]
    verbs: [get]
  {{- /* `view` is bound in any namespace, and a release that keeps to some opens nothing in the others. */}}
  {{- if not .Values.namespaces }}
  - { apiGroups: [""], resources: [pods, events], verbs: [get, list] }
  - { apiGroups: [argoproj.io], resources: [workflows, cronworkflows], verbs: [get, list] }
  {{- end }}

{{- /* A RoleBinding in a tenant's namespace reaches nothing in this one, whatever its role says. */}}
{{- with dig "policyReaders" (list "system:authenticated") $tenants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "stallwatch.metadata" (list $ "tenant") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-policy], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "stallwatch.metadata" (list $ "tenant") | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-tenant }
subjects:
  {{- range . }}
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }} }
  {{- end }}
{{- end }}
{{- end }}
