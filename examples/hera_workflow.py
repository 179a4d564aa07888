"""Overrides from Hera. Check the result with: python hera_workflow.py | stallwatch lint -"""

from hera.workflows import Container, RetryStrategy, Workflow

with Workflow(generate_name="hera-", entrypoint="work") as workflow:
    Container(
        name="work",
        image="registry.example.com/team/app:1.0",
        command=["./run"],
        # These become the template's metadata, which Argo copies to the pod.
        annotations={
            "stallwatch.io/deadline.ImageNotFound": "10m",
            "stallwatch.io/outcome.InvalidImageName": "no-retry",
        },
        retry_strategy=RetryStrategy(
            limit=2,
            retry_policy="Always",
            expression='lastRetry.message matches "^stallwatch:"',
        ),
    )

if __name__ == "__main__":
    print(workflow.to_yaml())
