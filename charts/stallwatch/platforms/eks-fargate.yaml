# Amazon EKS, where a Fargate profile selects the release's namespace. Rendered in the tests, and not run on EKS.
#
# Fargate runs each pod as Guaranteed, so requests equal limits. It adds 256 MB for its own components, which makes
# these the sizes with 0.25 vCPU and 0.5 GB, and with 0.25 vCPU and 1 GB.
webhook:
  # A Fargate pod shares its address with its kubelet, which has 10250. The cluster's security group allows any port
  # by default; if yours is restricted, open this one to the control plane.
  port: 10251
  resources:
    requests: { cpu: 250m, memory: 192Mi }
    limits: { cpu: 250m, memory: 192Mi }
watchdog:
  resources:
    requests: { cpu: 250m, memory: 384Mi }
    limits: { cpu: 250m, memory: 384Mi }
