import { ask, linked } from "./native.ts";

/** Writes an error with the frames of the author's own files. */
export function trace(error: Error): string {
  const frames = [...String(error.stack).matchAll(/at (.*?) ?\(?plugin\.js:(\d+)/g)]
    .filter(([, , line]) => linked.places[Number(line)])
    .map(([, name, line]) => `\n  at ${name} (${linked.places[Number(line)]})`);
  return `${error.name}: ${error.message}${frames.join("")}`;
}

export function show(value: unknown): string {
  if (value instanceof Error) return trace(value);
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value, (_, part) =>
      typeof part === "bigint" ? String(part) : part instanceof Map || part instanceof Set ? [...part] : part,
    );
  } catch {
    return "[an object that holds itself]";
  }
}

function format(first: unknown = "", ...rest: unknown[]): string {
  const start = show(first).replace(/%[sdifoOj]/g, (mark) => (rest.length > 0 ? show(rest.shift()) : mark));
  return [start, ...rest.map(show)].join(" ");
}

const logAt =
  (name: string) =>
  (...values: unknown[]) =>
    void ask(name, format(...values));

const info = logAt("extism:host/env/log_info");
const debug = logAt("extism:host/env/log_debug");

const error = logAt("extism:host/env/log_error");
const began = new Map<string, number>();
const timeLog = (label = "default") => info(`${label}: ${(performance.now() - (began.get(label) ?? Number.NaN)).toFixed(1)} ms`);

export const console = {
  assert: (holds: unknown, ...values: unknown[]) => (holds ? undefined : error("an assertion failed:", ...values)),
  time: (label = "default") => void began.set(label, performance.now()),
  timeLog,
  timeEnd: timeLog,
  group: info,
  groupEnd() {},
  log: info,
  info,
  dir: info,
  table: info,
  debug,
  trace: debug,
  warn: logAt("extism:host/env/log_warn"),
  error,
};
