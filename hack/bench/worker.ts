/** What a worker process offers: methods whose arguments and answers survive JSON. */
export type Remote<Methods> = {
  [Name in keyof Methods]: Methods[Name] extends (...args: infer Args) => infer Answer
    ? (...args: Args) => Promise<Awaited<Answer>>
    : never;
};

export interface Call {
  id: number;
  method: string;
  args: unknown[];
}

/** Answers the parent's calls, and exits with it. A method that throws ends the process, which fails the call. */
export function offer(methods: object): void {
  process.on("message", ({ id, method, args }: Call) => {
    const answer = (methods as Record<string, (...args: unknown[]) => unknown>)[method]!(...args);
    void Promise.resolve(answer).then((value) => process.send?.({ id, value }));
  });
  process.on("disconnect", () => process.exit());
}
