{{- if .Values.certificates.certManager.enabled }}
{{- $name := include "stallwatch.name" . }}
{{- $issuerRef := .Values.certificates.certManager.issuerRef }}
{{- if not $issuerRef }}
{{- /* A lasting CA of its own, so that renewing the certificate does not change the caBundle. */}}
{{- $issuerRef = dict "kind" "Issuer" "name" (print $name "-ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "stallwatch.metadata" (list . "root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "stallwatch.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: stallwatch CA
  secretName: {{ $name }}-ca
  duration: 43800h0m0s
  {{- /* With the same key, a renewed CA vouches for the same certificates as the old one. */}}
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: {{ $name }}-root }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "stallwatch.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: { secretName: {{ $name }}-ca }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "stallwatch.metadata" (list . "serving") | nindent 2 }}
spec:
  secretName: {{ include "stallwatch.tlsSecret" . }}
  dnsNames: [{{ include "stallwatch.host" . }}]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  issuerRef:
    {{- toYaml $issuerRef | nindent 4 }}
{{- end }}
