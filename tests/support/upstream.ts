import { readFileSync } from "node:fs";

export const readUpstreamItems = (name: string) =>
  JSON.parse(readFileSync(`tests/fixtures/upstream/${name}.json`, "utf8")).items;
