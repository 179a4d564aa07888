# Azure Kubernetes Service. Rendered in the tests, and not run on AKS.
#
# The chart already keeps AKS's admissions enforcer from changing its webhooks. The proxy variables that AKS may add to
# pods do no harm: these reach the API server directly.
pods:
  # Windows node pools have no taint by default.
  nodeSelector: { kubernetes.io/os: linux }
