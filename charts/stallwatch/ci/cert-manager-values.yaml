certificates:
  certManager: { enabled: true }
