# GKE Autopilot. Rendered in the tests, and not run on GKE.
#
# These are the least that Autopilot accepts in a cluster without bursting, where it also sets each limit to its
# request. It changes smaller requests, which a GitOps tool shows as drift. With bursting, gke.yaml costs less.
webhook:
  # The firewall of a private cluster lets the control plane reach pods on 443 and 10250 only.
  port: 10250
  resources:
    requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }
    limits: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }
watchdog:
  resources:
    requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }
    limits: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }
tenants:
  # On GKE `system:authenticated` is anyone with a Google account, and a cluster may refuse bindings to it.
  # Name your own groups.
  policyReaders: []
