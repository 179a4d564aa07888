watchdog: { sidecar: true }
networkPolicy: { enabled: true }
