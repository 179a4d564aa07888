image:
  repository: registry.example.com/platform/stallwatch
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [registry]
namespaces: [team-a, team-b]
policy:
  deadlines: { ImageNotFound: 5m, Unschedulable: 4h }
  outcomes: { InvalidImageName: no-retry }
  limits: { ErrImagePull: { min: 30s, max: 6h } }
  causes:
    - { name: LicenceServerDown, family: FailedMount, pattern: "licen[cs]e server", deadline: 45m, hint: see the status page }
  breaker: { steps: 20, hold: 1h }
watchdog:
  resources:
    limits: { memory: 1Gi }
networkPolicy:
  enabled: true
  webhookFrom: [{ ipBlock: { cidr: 192.0.2.0/28 } }]
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
  egress: [{ to: [{ ipBlock: { cidr: 192.0.2.0/28 } }], ports: [{ port: 443, protocol: TCP }] }]
pods:
  labels: { team: platform }
  annotations: { example.com/owner: platform }
  env: [{ name: TZ, value: UTC }]
  nodeSelector: { pool: system }
  tolerations: [{ key: dedicated, operator: Exists }]
  priorityClassName: platform
