/** Items that wait in one line for each namespace. The namespaces take turns, so a busy one cannot starve a quiet one. */
export class Turns<Item> {
  private readonly lines = new Map<string, Item[]>();

  get isEmpty(): boolean {
    return this.lines.size === 0;
  }

  has(namespace: string): boolean {
    return this.lines.has(namespace);
  }

  add(namespace: string, item: Item): void {
    const line = this.lines.get(namespace);
    if (line) line.push(item);
    else this.lines.set(namespace, [item]);
  }

  /** The first item of the next namespace that may go. */
  take(mayGo: (namespace: string) => boolean = () => true): Item | undefined {
    for (const [namespace, line] of this.lines) {
      if (!mayGo(namespace)) continue;
      const item = line.shift();
      this.lines.delete(namespace);
      if (line.length > 0) this.lines.set(namespace, line);
      return item;
    }
    return undefined;
  }
}
