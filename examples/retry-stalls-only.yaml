# Retries a step that stallwatch failed, and not one whose own code did. lastRetry.message needs Argo 3.5 or later.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: retry-stalls-only-
spec:
  entrypoint: work
  templates:
    - name: work
      retryStrategy:
        limit: 2
        retryPolicy: Always
        # For one cause alone, match "^stallwatch: ImagePullFailed:".
        expression: lastRetry.message matches "^stallwatch:"
        # Time spent stalled counts against a backoff.maxDuration, so there is none.
        backoff: { duration: 1m }
      container:
        image: registry.example.com/team/app:1.0
        command: [./run]
