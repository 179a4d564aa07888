import { unescape } from "node:querystring";

export interface Login {
  username: string;
  password: string;
}

export function loginIn({ username, password }: URL): Login | undefined {
  return username || password ? { username: unescape(username), password: unescape(password) } : undefined;
}

export function basicAuth({ username, password }: Login): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}
