# GKE Standard, with public or private nodes. Rendered in the tests, and not run on GKE.
webhook:
  # The firewall of a private cluster lets the control plane reach pods on 443 and 10250 only.
  port: 10250
tenants:
  # On GKE `system:authenticated` is anyone with a Google account, and a cluster may refuse bindings to it.
  # Name your own groups.
  policyReaders: []
