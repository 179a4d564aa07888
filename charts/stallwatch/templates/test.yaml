{{- $variable := include "stallwatch.name" . | upper | replace "-" "_" }}
{{- $pod := include "stallwatch.podMetadata" (list . "test") | fromYaml }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "stallwatch.name" . }}-test
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml $pod.labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- toYaml $pod.annotations | nindent 4 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  activeDeadlineSeconds: 240
  {{- include "stallwatch.podSettings" . | nindent 2 }}
  containers:
    - name: test
      {{- include "stallwatch.containerSettings" . | nindent 6 }}
      command:
        - node
        - --input-type=module
        - --eval
        - |
          {{- .Files.Get "files/test.js" | trim | nindent 10 }}
      {{- /* The Services' addresses come from the kubelet, so that the test does not depend on the cluster's DNS. */}}
      env:
        - { name: WEBHOOK, value: "$({{ $variable }}_WEBHOOK_SERVICE_HOST)" }
        - { name: WATCHDOG, value: "$({{ $variable }}_WATCHDOG_SERVICE_HOST)" }
        - { name: SERVER_NAME, value: {{ include "stallwatch.host" . }} }
        {{- with .Values.certificates.caBundle }}
        - { name: CA_BUNDLE, value: {{ quote . }} }
        {{- end }}
      resources:
        requests: { cpu: 10m, memory: 32Mi }
        limits: { memory: 128Mi }
      volumeMounts:
        - { name: certificates, mountPath: /etc/stallwatch/tls, readOnly: true }
  volumes:
    - name: certificates
      secret:
        secretName: {{ include "stallwatch.tlsSecret" . | quote }}
        optional: true
        items:
          - { key: ca.crt, path: ca.crt }
          - { key: tls.crt, path: tls.crt }
