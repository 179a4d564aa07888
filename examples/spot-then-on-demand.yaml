# Waits 15 minutes for a spot machine, and then runs on demand. Change the label to the one that your nodes carry.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: spot-then-on-demand-
spec:
  entrypoint: work
  templates:
    - name: work
      dag:
        tasks:
          - name: spot
            template: run
            arguments:
              parameters: [{ name: capacity, value: spot }, { name: patience, value: 15m }]
          # Any failure of the first task leads here, so the work must be safe to repeat.
          - name: on-demand
            depends: spot.Failed || spot.Errored
            template: run
            arguments:
              parameters: [{ name: capacity, value: on-demand }, { name: patience, value: never }]

    - name: run
      inputs:
        parameters: [{ name: capacity }, { name: patience }]
      metadata:
        annotations:
          stallwatch.io/deadline.NoCapacity: "{{inputs.parameters.patience}}"
      nodeSelector:
        karpenter.sh/capacity-type: "{{inputs.parameters.capacity}}"
      container:
        image: registry.example.com/team/app:1.0
        command: [./run]
