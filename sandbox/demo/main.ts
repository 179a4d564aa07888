import { play } from "./play.ts";
import { Screen } from "./screen.ts";
import { stories } from "./stories.ts";

/** Seven simulated minutes in under twenty seconds. */
const SPEED = 25;

/** Gives the exit status. */
export async function runDemo(): Promise<number> {
  const { stdout } = process;
  const screen = new Screen({
    write: (text) => stdout.write(text),
    // hasColors() honours NO_COLOR and TERM=dumb.
    hasColour: stdout.isTTY && stdout.hasColors(),
    columns: Math.min(Math.max(stdout.columns || 100, 60), 120),
  });
  return (await play(stories, screen, SPEED)) ? 0 : 1;
}
