/** The release that the tag of one of Argo's images names, such as "3.5.4" or "3.5". */
export function versionOfImage(image: string): string | undefined {
  return /:v?(\d+\.\d+(?:\.\d+)?)[^/:]*(?:@.*)?$/.exec(image)?.[1];
}

export function isAtLeast(version: string | undefined, release: string): boolean {
  return version !== undefined && version.localeCompare(release, "en", { numeric: true }) >= 0;
}
