# The chart leaves out what stallwatch fills in at run time: the certificate, the caBundle and the pause. So self-heal
# has nothing to revert. Do not add Replace=true, which would end a pause.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: stallwatch
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/stallwatch.git
    targetRevision: main
    path: charts/stallwatch
    helm:
      values: |
        image:
          repository: registry.example.com/stallwatch
        # What `stallwatch tune` prints goes here.
        policy:
          deadlines:
            ImageNotFound: 5m
          limits:
            ErrImagePull: { max: 6h }
  destination:
    server: https://kubernetes.default.svc
    namespace: stallwatch
  syncPolicy:
    automated: { prune: true, selfHeal: true }
    syncOptions: [CreateNamespace=true]
