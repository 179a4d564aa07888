{{- $name := include "stallwatch.name" . }}
{{- range $component := include "stallwatch.deployments" . | splitList " " }}
{{- $this := list $ $component }}
{{- $replicas := int (get $.Values $component).replicas }}
{{- $onHost := and (eq $component "webhook") $.Values.webhook.hostNetwork }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stallwatch.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network a new pod may have to wait for an old one's ports. */}}
    rollingUpdate: { maxSurge: 1, maxUnavailable: {{ ternary 1 0 $onHost }} }
  selector:
    matchLabels:
      {{- include "stallwatch.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "stallwatch.podMetadata" $this | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}-{{ $component }}
      enableServiceLinks: false
      {{- if $onHost }}
      hostNetwork: true
      {{- end }}
      {{- include "stallwatch.podSettings" $ | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "stallwatch.selector" $this | nindent 14 }}
        {{- end }}
      containers:
        - {{ include "stallwatch.container" $this | indent 10 | trim }}
        {{- if $.Values.watchdog.sidecar }}
        - {{ include "stallwatch.container" (list $ "watchdog") | indent 10 | trim }}
        {{- end }}
      volumes:
        - name: policy
          configMap: { name: {{ $name }}-policy }
        {{- if and (eq $component "webhook") (not (include "stallwatch.selfManaged" $)) }}
        - name: tls
          secret: { secretName: {{ include "stallwatch.tlsSecret" $ | quote }} }
        {{- end }}
        {{- if $.Values.watchdog.sidecar }}
        - name: watchdog-token
          secret:
            secretName: {{ $name }}-watchdog
            {{- /* Named, so that the pod waits until Kubernetes has filled them in. */}}
            items:
              - { key: token, path: token }
              - { key: ca.crt, path: ca.crt }
              - { key: namespace, path: namespace }
        {{- end }}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stallwatch.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27.0-0" $.Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "stallwatch.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
