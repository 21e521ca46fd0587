import { ToolError } from "./host.ts";

function mayBeRounded(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(mayBeRounded);
}

/** Refuses a whole number that JavaScript would round, and so take for another id or amount. */
export function parseExactly<T>(text: string): T {
  const value = JSON.parse(text);
  if (!mayBeRounded(value)) return value;
  return JSON.parse(text, (key, part, context?: { source?: string }) => {
    if (/^-?\d+$/.test(context?.source ?? "") && !Number.isSafeInteger(part)) {
      throw new ToolError("invalid", `${key} is too large a whole number for JavaScript to hold exactly; pass it as text`);
    }
    return part;
  });
}

/** Replaces half of a surrogate pair, such as slice leaves of an emoji, since the host takes only valid Unicode. */
export function stringify(value: unknown): string {
  const text = JSON.stringify(value) ?? "null";
  return text.includes("\\ud") ? text.replace(/\\(\\|ud[89a-f]..)/g, (found, what) => (what === "\\" ? found : "\ufffd")) : text;
}
