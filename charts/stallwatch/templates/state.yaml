{{- /*
Shipped empty and filled in at run time. An upgrade or a GitOps sync leaves alone what the chart does not set, and an
uninstall removes the objects.
*/ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stallwatch.metadata" (list . "state") | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "stallwatch.metadata" (list . "watchdog") | nindent 2 }}
{{- if include "stallwatch.selfManaged" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stallwatch.metadata" (list . "tls") | nindent 2 }}
type: Opaque
{{- end }}
