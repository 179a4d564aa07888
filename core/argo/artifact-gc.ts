/** Argo takes this off a Workflow once a pod has deleted its artifacts. It makes that pod only once. */
export const ARTIFACT_FINALIZER = "workflows.argoproj.io/artifact-gc";

export const FREEING_THE_WORKFLOW =
  "The Workflow cannot be deleted until its artifacts are, and Argo does not replace a GC pod that is deleted or fails. " +
  `To give up on the artifacts, remove the finalizer ${ARTIFACT_FINALIZER} from the Workflow`;
