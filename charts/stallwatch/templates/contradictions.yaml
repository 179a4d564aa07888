{{- /* Renders nothing. It refuses values that the schema allows one by one and that cannot work together. */ -}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail (printf "enabled=false works only through a parent chart, whose dependency needs `condition: %s.enabled`" .Chart.Name) }}
{{- end }}

{{- with .Values.certificates }}
{{- if and .certManager.enabled .existingSecret }}
{{- fail "certificates.certManager.enabled and certificates.existingSecret are alternatives: set one of them" }}
{{- end }}
{{- if and .certManager.issuerRef (not .certManager.enabled) }}
{{- fail "certificates.certManager.issuerRef needs certificates.certManager.enabled=true" }}
{{- end }}
{{- if and .caBundle (not .existingSecret) }}
{{- fail "certificates.caBundle needs certificates.existingSecret" }}
{{- end }}
{{- if and .caBundle (not (contains "-----BEGIN CERTIFICATE-----" .caBundle)) }}
{{- fail "certificates.caBundle must be PEM, not base64: pass --set-file certificates.caBundle=ca.crt" }}
{{- end }}
{{- end }}

{{- $ports := list (int .Values.webhook.port) (int .Values.webhook.metricsPort) }}
{{- if eq (first $ports) (last $ports) }}
{{- fail "webhook.port and webhook.metricsPort must differ" }}
{{- end }}
{{- if and .Values.watchdog.sidecar (has (int .Values.watchdog.metricsPort) $ports) }}
{{- fail "with watchdog.sidecar the containers share a pod, so watchdog.metricsPort must differ from the webhook's ports" }}
{{- end }}
{{- if and .Values.watchdog.sidecar (eq (int .Values.webhook.replicas) 0) (ne (int .Values.watchdog.replicas) 0) }}
{{- fail "with watchdog.sidecar, webhook.replicas=0 stops the watchdog too: set watchdog.replicas=0 if you mean that" }}
{{- end }}
{{- if and .Values.webhook.hostNetwork (has 10250 $ports) }}
{{- fail "webhook.hostNetwork needs another webhook.port: on the node, 10250 is the kubelet's" }}
{{- end }}

{{- if has "kube-system" .Values.namespaces }}
{{- fail "namespaces cannot include kube-system: the webhooks never select it" }}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if and (not .enabled) (or .webhookFrom .metricsFrom .egress) }}
{{- fail "networkPolicy.webhookFrom, metricsFrom and egress need networkPolicy.enabled=true" }}
{{- end }}
{{- end }}

{{- /* The schema cannot know the user's own causes. Running pods would ignore such a policy, and new ones not start. */}}
{{- $policy := .Values.policy | default dict }}
{{- $names := .Files.Get "files/names.txt" | splitList "\n" | compact }}
{{- range $policy.causes }}{{ $names = append $names .name }}{{ end }}
{{- range $section := list "deadlines" "heals" "outcomes" "limits" }}
{{- range $name, $_ := get $policy $section | default dict }}
{{- if not (has (lower (trim $name)) (join " " $names | lower | splitList " ")) }}
{{- $meant := include "stallwatch.didYouMean" (list $name $names) }}
{{- fail (printf "policy.%s.%s is not a cause or a family; %s`stallwatch policy` lists them" $section $name $meant) }}
{{- end }}
{{- end }}
{{- end }}
