apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "stallwatch.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: pods.stallwatch.io
    {{- include "stallwatch.call" (list . "/mutate") | nindent 4 }}
    {{- /* Another webhook may add an override after this one has run. */}}
    reinvocationPolicy: IfNeeded
    rules:
      - { operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced }
    {{- include "stallwatch.optedIn" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: workflows.argoproj.io/workflow, operator: Exists }
        - { key: app.kubernetes.io/name, operator: NotIn, values: [stallwatch] }
  {{- /* Before it moves a pod, the watchdog sends a dry run with this label, to see that the webhook will steer the next. */}}
  - name: probe.stallwatch.io
    {{- include "stallwatch.call" (list . "/mutate") | nindent 4 }}
    rules:
      - { operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced }
    {{- include "stallwatch.optedIn" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: stallwatch.io/probe, operator: Exists }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "stallwatch.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: workflows.stallwatch.io
    {{- include "stallwatch.call" (list . "/validate") | nindent 4 }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        resources: [workflows, workflowtemplates, cronworkflows]
        scope: Namespaced
    {{- include "stallwatch.optedIn" . | nindent 4 }}
    {{- if include "stallwatch.hasMatchConditions" . }}
    matchConditions:
      - {{ include "stallwatch.notOnlyStatus" . | indent 8 | trim }}
    {{- end }}
  - name: clusterworkflowtemplates.stallwatch.io
    {{- include "stallwatch.call" (list . "/validate") | nindent 4 }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        resources: [clusterworkflowtemplates]
        scope: Cluster
  - name: namespaces.stallwatch.io
    {{- include "stallwatch.call" (list . "/validate") | nindent 4 }}
    rules:
      - { operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces], scope: Cluster }
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system] }
    {{- if include "stallwatch.hasMatchConditions" . }}
    matchConditions:
      - name: has-our-keys
        expression: >-
          [has(object.metadata.labels) ? object.metadata.labels : {},
          has(object.metadata.annotations) ? object.metadata.annotations : {}]
          .exists(keys, keys.exists(key, key.lowerAscii().contains('stallwatch')))
    {{- end }}
