# Kueue's pod integration holds a pod with a scheduling gate until there is quota. stallwatch calls that Queued, which
# has no deadline by default and counts towards no other cause. So the label alone is enough; the limit is optional.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: queued-
spec:
  entrypoint: work
  podMetadata:
    labels:
      kueue.x-k8s.io/queue-name: team-queue
    annotations:
      stallwatch.io/deadline.Queued: 1d
      # Another attempt would go to the back of the queue.
      stallwatch.io/outcome.Queued: no-retry
  templates:
    - name: work
      retryStrategy: { limit: 2 }
      container:
        image: registry.example.com/team/app:1.0
        command: [./run]
        resources:
          requests: { cpu: 4 }
