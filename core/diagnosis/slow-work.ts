import { withoutNames } from "./classify.ts";

/** The words in which slow work shows as an error. Whether it is slow work also depends on the pod, or on how long it took. */

/** The runtime gave no answer in time, or is still at the last request: CRI-O relabelling a volume for SELinux, say. */
const CREATE_TIMEOUT =
  /context (deadline exceeded|canceled)$|is reserved for|name is reserved|requests that are timing out|RST_STREAM/i;
/**
 * A driver gave no answer in time, or is still at the last request: formatting or checking a disk, say. Aborted is the CSI
 * specification's code for the second, but some drivers give it for a broken volume too.
 */
const DRIVER_TIMEOUT =
  /code = (DeadlineExceeded|Canceled)\b|code = Aborted desc =($|.*\b(already|in progress|pending|locked)\b)|context (deadline exceeded|canceled)$|timed out waiting for external-attacher|"" : timed out waiting for the condition$|\boperation [^:]{0,300}(already exists|in progress|pending)/i;
const ATTACHED_ELSEWHERE =
  /Multi-Attach|Volume is already (used|exclusively)|(already|currently|still) (attached|being used)|attached to (a different|another)|VolumeInUse|IN_USE_BY_ANOTHER/i;
const CUT_OFF =
  /context cancel|deadline ?exceeded|timeout|timed out|\bEOF\b|connection reset|broken pipe|stream error|no progress|short read/i;

export const isCreateTimeout = (message: string): boolean => CREATE_TIMEOUT.test(message.trim());
export const isDriverTimeout = (message: string): boolean => DRIVER_TIMEOUT.test(withoutNames(message));
export const isAttachedElsewhere = (message: string): boolean => ATTACHED_ELSEWHERE.test(withoutNames(message));
export const isCutOff = (message: string): boolean => CUT_OFF.test(withoutNames(message));
