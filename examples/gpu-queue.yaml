# A namespace where long waits are normal. Its annotations apply to every workflow in it.
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels:
    stallwatch.io/mode: enforce
  annotations:
    # NoCapacity has no deadline by default, so full machines need no override. A pool that has been scaled to zero
    # can look like one that does not exist, if its autoscaler writes no Events.
    stallwatch.io/deadline.NoMatchingNode: 4h
    # For images of tens of gigabytes.
    stallwatch.io/deadline.ImagePullSlow: 4h
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: train-
  namespace: training
  annotations:
    # This run is of no use after today, and another attempt would only join the same queue.
    stallwatch.io/deadline.NoCapacity: 12h
    stallwatch.io/outcome.NoCapacity: no-retry
spec:
  entrypoint: train
  templates:
    - name: train
      retryStrategy: { limit: 2 }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      container:
        image: registry.example.com/team/trainer:1.0
        command: [python, train.py]
        resources:
          limits: { nvidia.com/gpu: 8 }
