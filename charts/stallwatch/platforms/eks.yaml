# Amazon EKS on EC2 nodes with the VPC CNI. Rendered in the tests, and not run on EKS.
#
# The webhook keeps port 10250, which even a restricted security group opens to the control plane, for the kubelet.
# With an overlay network, such as Calico's or Cilium's, the control plane cannot reach a pod's own address: add
# `webhook: { hostNetwork: true, port: 10251, metricsPort: 10252 }` and open 10251 in the nodes' security group.
pods:
  nodeSelector: { kubernetes.io/os: linux }
