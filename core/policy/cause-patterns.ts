/**
 * What each cause's errors say. They see a message without its names: a quoted name reads `""`, and a path, URL, image
 * reference or digest reads `_`. A short deadline needs a wording that is known to mean that cause; whatever else a
 * message says, it falls to its family's patient default. No pattern nests or chains unbounded repeats.
 */
export interface Pattern {
  test(message: string): boolean;
}

function anyOf(...signs: RegExp[]): RegExp {
  return new RegExp(signs.map(({ source }) => source).join("|"), "i");
}

function unless(doubt: Pattern, sign: Pattern): Pattern {
  return { test: (message) => sign.test(message) && !doubt.test(message) };
}

function either(...patterns: Pattern[]): Pattern {
  return { test: (message) => patterns.some((pattern) => pattern.test(message)) };
}

/** An HTTP status, as opposed to a size, a port or a tag with the same digits. */
function status(code: string): RegExp {
  return new RegExp(`(?:^|[:=] ?|[[(]|\\b(?:status|code|HTTP|registry|error) )${code}(?![\\w-]|\\.\\d)`);
}

export const anythingElse = /(?:)/;

/** Something on the way broke, so whatever else the message says may not be the registry's own answer. */
const outage = anyOf(
  status("5\\d\\d"),
  /internal (server )?error|bad gateway|unavailable|temporar|try again (later|in)/,
  /timeout|timed out|deadline exceeded|context cancel/,
  /failed to do request|dial (tcp|udp|unix)|connection (refused|reset)|no such host|\bEOF\b|\b(x509|tls):/,
  /no space left|disk quota/,
);

export const ambiguousShortName = anyOf(
  /short name mode is enforcing|short-name resolution enforced/,
  /short-name \S{1,300} did not resolve to an alias/,
);

export const unparsableImage = anyOf(/^InvalidImageName/, /couldn't parse image (name|reference)/, ambiguousShortName);

export const rateLimited = anyOf(
  status("429"),
  /too ?many ?requests|rate.?limit|rate exceeded|throttl|pull QPS exceeded/,
  /(?<!disk )quota exceeded|(data|request|bandwidth) limit exceeded/,
  // Artifactory locks an account out for a while.
  /blocked due to recurrent/,
);

const refused = anyOf(
  status("40[13]"),
  /\bunauthori[sz]ed\b|\bforbidden\b|not authorized|insufficient_scope|authorization failed/,
  // The registry's error code. A file's "permission denied" is no such thing.
  /(^|: |= )denied\b|access denied|access to the resource is denied|no pull access/,
  /no basic auth credentials|authentication (is )?required|(bad|invalid) credentials|incorrect username or password/,
  /unable to retrieve auth token/,
);

export const accessDenied = unless(outage, refused);

const noSuchImage = anyOf(
  /manifest[ _]unknown|name[ _]unknown/,
  // containerd says "not found" of layers, snapshots and leases too. Only the reference itself counts.
  /(^|: |= )_:? not found|resolve (reference|image)( "")?: (\S{1,200} )?not found/,
  /(^|desc = |(pull|unpack) image "": )not found$/,
  /\b(manifest for|artifact|repository|tag|image) _ not found|(manifest|tag|image|repository|repo) not found/,
  /was deleted or has expired/,
);
const noSuchPlatform = anyOf(
  /no match for platform|no matching manifest|no image found in (manifest list|image index)/,
  /cannot be used on this platform|does not (match|provide) the specified platform/,
);
const unsupportedFormat = anyOf(
  /no longer supported|schema ?1 (\w{1,20} ){0,4}(deprecated|disabled|removed|not supported)/,
  /unsupported (manifest |config )?media ?type (?!"?text)|unsupported (docker v2s1|schema version|manifest format)/,
);
/** A 404 from anything but the manifest: a layer that is still replicating, or an ingress with nothing behind it. */
const otherThanManifest = /failed to copy|\bblob\b|\btoken\b|pinging|parsing HTTP/i;

export const imageNotFound = either(
  /^ErrImageNeverPull/,
  unless(
    either(outage, refused),
    either(noSuchImage, noSuchPlatform, unsupportedFormat, unless(otherThanManifest, anyOf(status("404")))),
  ),
);

const noSuchObject = /\b(secret|configmap)s? "" not found/;

export const configMissing = anyOf(noSuchObject, /couldn't find key/, /environment variable key "" not found/);

export const configInvalid = anyOf(
  /has runAsNonRoot|non-root policy/,
  /must not be an absolute path|must be an absolute path|must not contain '\.\.'|missing value for/,
  /localhostProfile must be set|is not a valid DNS/,
);

export const secretProviderClassMissing = /SecretProviderClass\S{0,60} \S{1,300} not found/i;

export const volumeSourceMissing = either(
  secretProviderClassMissing,
  // A driver's "not found" may be about a vault, or its own settings. The plural is the API server's word for a Secret.
  unless(/rpc error/i, anyOf(noSuchObject, /references non-existent (secret|config) key|hostPath type check failed/)),
  unless(/secrets store/i, /\bsecrets "" not found/i),
);

const noAddress = anyOf(
  /(failed|unable) to (assign|allocate) (an )?IP address|could not allocate IP|no address allocated/,
  /\b(no|not enough|insufficient|out of) ((more|free|available) ){0,2}(IP(v[46])?s?|address(es)?)\b/,
  /no available _ addresses|InsufficientFreeAddresses|InsufficientCidrBlocks/,
  /range is full|(pools?|ranges?|subnets?|addresses|IPs?|CIDRs?) ((is|are) )?exhausted/,
  /assigned 0 out of|no more free (affine )?blocks|block limit/,
  status("429"),
  /too ?many ?requests|rate.?limit|throttl|RequestLimitExceeded/,
);

/** Some plugins say that they cannot allocate when their agent is down. */
export const networkExhausted = unless(/connection refused/i, noAddress);

export const claimMissing = anyOf(
  /persistentvolumeclaims? "" (not found|is being deleted)/,
  /could not find v1\.PersistentVolumeClaim/,
);

export const claimUnbound = anyOf(
  /unbound (immediate )?PersistentVolumeClaims|binding volumes|waiting for ephemeral volume controller/,
  /bound to non-existent (persistentvolume|pv)/,
);

export const deviceFailed = /^Failed to prepare dynamic resources/i;

export const deviceClaimMissing = anyOf(
  /resourceclaimtemplates?\S{0,30} "" not found/,
  /(device|resource) class \S{1,300} does not exist/,
);

export const podUnsupported = /Pod not supported on Fargate/i;
