apiVersion: v1
kind: Service
metadata:
  {{- include "stallwatch.metadata" (list . "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "stallwatch.selector" (list . "webhook") | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https, protocol: TCP }
    - { name: metrics, port: 8080, targetPort: webhook-http, protocol: TCP }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stallwatch.metadata" (list . "watchdog") | nindent 2 }}
spec:
  selector:
    {{- include "stallwatch.selector" (list . (ternary "webhook" "watchdog" .Values.watchdog.sidecar)) | nindent 4 }}
  ports:
    - { name: metrics, port: 8080, targetPort: watchdog-http, protocol: TCP }
