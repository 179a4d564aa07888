{{/* Takes (list $ COMPONENT). */}}
{{- define "stallwatch.podMetadata" -}}
{{- $ := first . -}}
{{- /* A mesh's proxy would expect mutual TLS from the API server, and make these pods wait for the mesh. */ -}}
{{- $labels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" -}}
{{- $annotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
{{- $own := include "stallwatch.labels" . | fromYaml -}}
labels:
  {{- mergeOverwrite $labels $.Values.pods.labels $own | toYaml | nindent 2 }}
annotations:
  {{- mergeOverwrite $annotations $.Values.pods.annotations | toYaml | nindent 2 }}
{{- end }}

{{- define "stallwatch.podSettings" -}}
securityContext:
  runAsNonRoot: true
  {{- with .Values.pods.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  {{- end }}
  seccompProfile: { type: RuntimeDefault }
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values.pods $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "stallwatch.containerSettings" -}}
{{- with .Values.image -}}
{{- /* A tag of digits alone arrives from a values file as a float, which would be printed with an exponent. */ -}}
{{- $tag := ternary (int64 .tag) .tag (kindIs "float64" .tag) | default $.Chart.AppVersion -}}
{{- $version := ternary (print "@" .digest) (printf ":%v" $tag) (ne .digest "") -}}
image: {{ print .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* A memory quantity in MiB; 0 for none, or for a unit that is too rare to be worth reading. */}}
{{- define "stallwatch.mebibytes" -}}
{{- $bytesIn := dict "" 1 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "k" 1000 "M" 1000000 "G" 1000000000 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- divf (mulf (trimSuffix $unit (toString .)) (get $bytesIn $unit | default 0)) 1048576 | int64 -}}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "stallwatch.container" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $values := get $.Values $component -}}
{{- $name := include "stallwatch.name" $ -}}
{{- $isSidecar := and (eq $component "watchdog") $.Values.watchdog.sidecar -}}
name: {{ $component }}
{{ include "stallwatch.containerSettings" $ }}
command:
  - node
  {{- with dig "limits" "memory" 0 ($values.resources | default dict) | include "stallwatch.mebibytes" | int64 }}
  {{- /* The rest is for Node itself, its young generation and its buffers. */}}
  - --max-old-space-size={{ max 48 (sub (div (mul . 3) 4) 32) }}
  {{- end }}
  - /app/stallwatch.mjs
args:
  - serve
  - {{ $component }}
  - --policy=/etc/stallwatch/policy/policy.yaml
  - --state={{ $name }}-state
  - --log-level={{ $.Values.logLevel }}
  - --health-port={{ $values.metricsPort }}
  {{- with $.Values.namespaces }}
  - --only-namespaces={{ join "," . }}
  {{- end }}
  {{- if eq $component "watchdog" }}
  - --lease={{ $name }}-watchdog
  - --requests-per-second={{ $values.requestsPerSecond }}
  {{- /* `helm upgrade --reuse-values` from a release that had no such value leaves it unset. */}}
  {{- if eq (toString $values.workflowMessage) "false" }}
  - --no-workflow-message
  {{- end }}
  {{- else }}
  - --port={{ $values.port }}
  {{- /* Long enough for every API server and kube-proxy to hear that the pod is leaving. */}}
  - --shutdown-delay=5s
  {{- if include "stallwatch.selfManaged" $ }}
  - --tls-secret={{ include "stallwatch.tlsSecret" $ }}
  - --service={{ $name }}-webhook
  {{- else }}
  - --tls-dir=/etc/stallwatch/tls
  {{- end }}
  {{- if include "stallwatch.keepsBundle" $ }}
  - --webhook-configuration={{ $name }}
  {{- end }}
  {{- end }}
{{- with $.Values.pods.env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
ports:
  {{- if eq $component "webhook" }}
  - { name: https, containerPort: {{ $values.port }}, protocol: TCP }
  {{- end }}
  - { name: {{ $component }}-http, containerPort: {{ $values.metricsPort }}, protocol: TCP }
startupProbe:
  httpGet: { path: /healthz, port: {{ $component }}-http }
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 90
livenessProbe:
  httpGet: { path: /healthz, port: {{ $component }}-http }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- /* A sidecar that is not ready would take the webhook beside it out of service. */}}
{{- if not $isSidecar }}
readinessProbe:
  httpGet: { path: /readyz, port: {{ $component }}-http }
  periodSeconds: 3
  timeoutSeconds: 3
  failureThreshold: 3
{{- end }}
{{- with $values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - { name: policy, mountPath: /etc/stallwatch/policy, readOnly: true }
  {{- if and (eq $component "webhook") (not (include "stallwatch.selfManaged" $)) }}
  - { name: tls, mountPath: /etc/stallwatch/tls, readOnly: true }
  {{- end }}
  {{- if $isSidecar }}
  {{- /* Kubernetes does not mount the pod's own token in a container that already has something there. */}}
  - { name: watchdog-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
  {{- end }}
{{- end }}
