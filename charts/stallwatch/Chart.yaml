apiVersion: v2
name: stallwatch
description: Fails Argo Workflows steps whose pods cannot start, so that retryStrategy fires
type: application
version: 0.2.0
appVersion: "0.2.0"
# The webhooks select namespaces by kubernetes.io/metadata.name, which is always set from 1.22 on.
kubeVersion: ">=1.22.0-0"
keywords: [argo, workflows, admission-webhook, retry]
