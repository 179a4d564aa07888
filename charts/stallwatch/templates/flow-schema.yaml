{{- /*
The API server queues all of an account's requests together, so on a busy one the watchdog's own lists could hold up
the renewal of its Lease. Kubernetes' controllers have `leader-election` for the same reason.

The API is stable from 1.29. Helm cannot upgrade a release that holds a beta version which the cluster has since dropped.
`helm upgrade --reuse-values` from a release that had no such value leaves it unset.
*/ -}}
{{- if and (ne (toString .Values.watchdog.flowSchema) "false") (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "stallwatch.name" . }}-watchdog
  labels:
    {{- include "stallwatch.labels" (list . "watchdog") | nindent 4 }}
spec:
  priorityLevelConfiguration: { name: leader-election }
  {{- /* Before `service-accounts`, at 9000. */}}
  matchingPrecedence: 1000
  distinguisherMethod: { type: ByUser }
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: { namespace: {{ quote .Release.Namespace }}, name: {{ include "stallwatch.name" . }}-watchdog }
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: [get, create, patch]
{{- end }}
