"""Overrides from Kubeflow Pipelines v2. It needs the packages kfp and kfp-kubernetes.

Label the namespace in which runs are made. stallwatch fails the step in the Argo Workflow and does not write to
Kubeflow's own records, so its graph shows the task as still running. `argo get` and `stallwatch explain` do.
"""

from kfp import compiler, dsl, kubernetes

OVERRIDES = {
    "stallwatch.io/deadline.ImageNotFound": "10m",
    "stallwatch.io/deadline.VolumeClaimUnbound": "15m",
}


@dsl.container_component
def train():
    return dsl.ContainerSpec(image="registry.example.com/team/trainer:1.0", command=["python", "train.py"])


@dsl.pipeline(name="training")
def training():
    task = train()
    # Kubeflow stops retrying after an hour at most, and time spent stalled counts. Keep the deadlines well under that.
    task.set_retry(num_retries=2)
    for key, value in OVERRIDES.items():
        kubernetes.add_pod_annotation(task, annotation_key=key, annotation_value=value)


if __name__ == "__main__":
    compiler.Compiler().compile(training, "training.yaml")
