name: Bug
description: A step was failed or moved wrongly, a stall was missed, or something else went wrong
body:
  - type: markdown
    attributes:
      value: If this could be a vulnerability, follow SECURITY.md and do not describe it here.
  - type: textarea
    id: what
    attributes:
      label: What happened, and what did you expect?
      description: Include the step's message, or the command and its output.
    validations:
      required: true
  - type: textarea
    id: recording
    attributes:
      label: Recording
      description: |
        If it is about a step, attach a recording, so that `stallwatch replay` can repeat the decision. This follows a workflow until it ends or you press Ctrl-C:

        ```sh
        stallwatch record WORKFLOW -n NAMESPACE --file bug.jsonl.gz
        ```

        Start it before the stall if you can. Add `--for 0s` to save only the present state.

        It leaves out environment values, commands, arguments, parameters, script sources, termination messages and credentials in URLs. It keeps the names of objects, images, volumes and Kubernetes nodes; selectors, tolerations and resources; and the kubelet's and the scheduler's messages, which can name a Secret. Read it before you attach it: `gunzip -c bug.jsonl.gz`.
  - type: textarea
    id: versions
    attributes:
      label: Versions
      description: Of stallwatch (`stallwatch --version`), Argo Workflows and Kubernetes, and who runs the cluster.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: Output of `stallwatch doctor`
      render: text
  - type: textarea
    id: settings
    attributes:
      label: Values and logs
      description: The chart's values that you changed, and the watchdog's log from that time. Nothing redacts these for you.
      render: text
