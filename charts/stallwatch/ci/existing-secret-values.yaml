certificates: { existingSecret: webhook-tls }
webhook: { replicas: 1, hostNetwork: true, port: 9443 }
pods: { runAsUser: null }
