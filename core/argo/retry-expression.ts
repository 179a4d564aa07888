import jsep from "jsep";
import { RE2JS } from "re2js";

/**
 * Works out a `retryStrategy.expression` from the exit code alone. Argo's language, expr, is parsed here only as far as it
 * resembles JavaScript. Whatever else an expression holds is unknown, and so is all that depends on it.
 */

/** Undefined is unknown. */
type Value = string | number | boolean | undefined | Value[];
type Operation = (left: Value, right: Value) => Value;

/** A longer one is not judged. This also bounds how deep the parser goes. */
export const LONGEST_EXPRESSION = 1000;
/** Patterns that cost little to compile: no counted repeats, and no classes beyond ASCII. */
const PLAIN_PATTERN = /^[\w^$|()[\]*+?.:-]{0,200}$/;

const isScalar = (value: Value): value is string | number | boolean => value !== undefined && !Array.isArray(value);
const not = (value: Value): Value => (typeof value === "boolean" ? !value : undefined);
const either: Operation = (a, b) => (a === true || b === true ? true : a === false && b === false ? false : undefined);
const both: Operation = (a, b) => not(either(not(a), not(b)));
/** The exit code is text, so it equals no number. */
const equals: Operation = (a, b) => (isScalar(a) && isScalar(b) ? a === b : undefined);
const isIn: Operation = (a, b) =>
  Array.isArray(b) ? b.map((item) => equals(a, item)).reduce(either, false) : undefined;

function ordered(holds: (a: string | number, b: string | number) => boolean): Operation {
  return (a, b) =>
    (typeof a === "number" && typeof b === "number") || (typeof a === "string" && typeof b === "string")
      ? holds(a, b)
      : undefined;
}

function ofTexts(holds: (a: string, b: string) => Value): Operation {
  return (a, b) => (typeof a === "string" && typeof b === "string" ? holds(a, b) : undefined);
}

function matches(source: string, pattern: string): Value {
  try {
    return PLAIN_PATTERN.test(pattern) ? RE2JS.compile(pattern).matcher(source).find() : undefined;
  } catch {
    return undefined;
  }
}

/** Each can follow `not`. */
const WORDS: Record<string, Operation> = {
  in: isIn,
  matches: ofTexts(matches),
  contains: ofTexts((a, b) => a.includes(b)),
  startsWith: ofTexts((a, b) => a.startsWith(b)),
  endsWith: ofTexts((a, b) => a.endsWith(b)),
};
const unknown: Operation = () => undefined;

/** From the loosest to the tightest, as in expr. */
const LEVELS: Record<string, Operation>[] = [
  { "||": either, or: either },
  { "&&": both, and: both },
  {
    "==": equals,
    "!=": (a, b) => not(equals(a, b)),
    "<": ordered((a, b) => a < b),
    "<=": ordered((a, b) => a <= b),
    ">": ordered((a, b) => a > b),
    ">=": ordered((a, b) => a >= b),
    ...WORDS,
    ...Object.fromEntries(
      Object.entries(WORDS).map(([word, holds]): [string, Operation] => [`not ${word}`, (a, b) => not(holds(a, b))]),
    ),
  },
  { "+": unknown, "-": unknown },
  { "*": unknown, "/": unknown, "%": unknown },
];
const OPERATIONS = new Map(LEVELS.flatMap((level) => Object.entries(level)));
const TO_NUMBER = ["asInt", "int", "asFloat", "float", "sprig.int", "sprig.atoi"];

// jsep has one table of operators for the whole process, and no other module uses it.
jsep.removeAllBinaryOps();
LEVELS.forEach((level, index) => Object.keys(level).forEach((operator) => jsep.addBinaryOp(operator, index + 1)));
jsep.addUnaryOp("not");

/** Whether an expression that reads the exit code is sure not to hold for this one, whatever else is true of the attempt. */
export function rulesOutExitCode(expression: string, exitCode: string): boolean {
  // Argo fills in a tag as text, which can change how the rest is read.
  if (expression.length > LONGEST_EXPRESSION || expression.includes("{{") || !expression.includes("exitCode"))
    return false;
  const tree = parsed(expression);
  return tree !== undefined && valueOf(tree, exitCode) === false;
}

function parsed(expression: string): jsep.Expression | undefined {
  try {
    return jsep(expression);
  } catch {
    return undefined;
  }
}

function valueOf(expression: jsep.Expression | null | undefined, exitCode: string): Value {
  const node = expression as jsep.CoreExpression | null | undefined;
  const of = (inner: typeof expression): Value => valueOf(inner, exitCode);
  switch (node?.type) {
    case "Literal":
      // The two languages differ in their escapes, and in what a leading zero means.
      return /\\|^0\d|[^ -~]/.test(node.raw) ? undefined : ((node.value ?? undefined) as Value);
    case "ArrayExpression":
      return node.elements.map(of);
    case "MemberExpression":
      return nameOf(node) === "lastRetry.exitCode" ? exitCode : undefined;
    case "CallExpression": {
      const value = node.arguments.length === 1 && TO_NUMBER.includes(nameOf(node.callee)) && of(node.arguments[0]);
      return typeof value === "string" && /^-?[1-9]\d{0,8}$/.test(value) ? Number(value) : undefined;
    }
    case "UnaryExpression": {
      const value = of(node.argument);
      if (node.operator === "-") return typeof value === "number" ? -value : undefined;
      return node.operator === "!" || node.operator === "not" ? not(value) : undefined;
    }
    case "BinaryExpression":
      return OPERATIONS.get(node.operator)?.(of(node.left), of(node.right));
    case "ConditionalExpression": {
      const [test, ifSo, ifNot] = [of(node.test), of(node.consequent), of(node.alternate)];
      return test === true || ifSo === ifNot ? ifSo : test === false ? ifNot : undefined;
    }
    default:
      return undefined;
  }
}

/** As in `lastRetry.exitCode`, however its last part is written; "" for anything but a name or one's member. */
function nameOf(expression: jsep.Expression): string {
  const node = expression as jsep.CoreExpression;
  if (node.type === "Identifier") return node.name;
  if (node.type !== "MemberExpression") return "";
  const member = node.computed ? node.property.value : node.property.name;
  return typeof member === "string" && node.object.type === "Identifier" ? `${nameOf(node.object)}.${member}` : "";
}
