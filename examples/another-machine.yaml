# Some faults belong to one machine: a broken CNI agent or runtime, a kubelet that has gone quiet.
# Move the pod early, at no attempt. If that does not help, give up early too, and have Argo keep the next attempt off that machine.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: another-machine-
spec:
  entrypoint: work
  templates:
    - name: work
      metadata:
        annotations:
          stallwatch.io/heal.SandboxFailed: 1m
          stallwatch.io/heal.ContainerCreateFailed: 1m
          stallwatch.io/deadline.SandboxFailed: 3m
          stallwatch.io/deadline.ContainerCreateFailed: 3m
          stallwatch.io/deadline.KubeletSilent: 5m
      retryStrategy:
        # Each attempt rules out a machine, so keep this below the number that can run the step.
        limit: 2
        retryPolicy: Always
        affinity:
          nodeAntiAffinity: {}
      container:
        image: registry.example.com/team/app:1.0
        command: [./run]
