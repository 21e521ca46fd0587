// Starts a plugin, and answers its exports.

import structuredClone from "core-js-pure/stable/structured-clone.js";
import URL from "core-js-pure/stable/url/index.js";
import URLSearchParams from "core-js-pure/stable/url-search-params/index.js";
import { find, plugin, ToolError } from "../host.ts";
import { parseExactly, stringify } from "../json.ts";
import { AbortController, AbortSignal } from "./abort.ts";
import { console, show, trace } from "./console.ts";
import { disk } from "./disk.ts";
import { fetch, Headers, Request, Response } from "./fetch.ts";
import { clearTimeout, setInterval, setTimeout, wait } from "./loop.ts";
import { addressOf, ask, decode, door, encode, linked, load, native, scratch, scratchAt, send, transfer } from "./native.ts";
import { getRandomValues, random, randomUUID, reseed } from "./random.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

export function start(source: () => Promise<unknown>) {
  Math.random = random;
  Object.assign(globalThis, {
    ...{ fetch, Headers, Request, Response, URL, URLSearchParams, AbortController, AbortSignal },
    ...{ setTimeout, setInterval, clearTimeout, clearInterval: clearTimeout },
    ...{ console, TextDecoder, TextEncoder, structuredClone, crypto: { getRandomValues, randomUUID }, self: globalThis },
  });
  plugin.host = { ask, disk };
  try {
    wait(source());
  } catch (error) {
    const standardError = 2;
    const cause = error instanceof Error ? trace(error).replace(/\s*\n\s*/g, " ") : String(error);
    transfer("wasi_snapshot_preview1/fd_write", standardError, encode(cause));
    native("wasi_snapshot_preview1/proc_exit", 1);
  }
  native("qjs_run_gc");
  door.toolgate = (which, value) => (steps[which] ?? serve)(Number(value));
}

// Toolgate writes and reads these in place. Any other Extism host never asks for them.
let input: Uint8Array | undefined;
let output: Uint8Array;

/** The exports, in the glue's order: toolgate_input, toolgate_output, toolgate_describe, and then any tool. */
const steps: ((value: number) => number)[] = [
  (length) => {
    input = new Uint8Array(length);
    return addressOf(input);
  },
  () => {
    scratch.setUint32(0, output?.length ?? 0, true);
    scratch.setUint32(4, output ? addressOf(output) : 0, true);
    return scratchAt;
  },
  () =>
    answer(() => ({
      manifest: { version: "0.1.0", ...plugin.info, tools: plugin.tools.map((tool) => tool.describe()) },
      draw: Math.random() * 2 ** 53,
    })),
];

function serve(index: number): number {
  const text = decode(input ?? load(native("extism:host/env/input_offset"), native("extism:host/env/input_length")));
  return answer(() => wait(find(linked.tools[index]).run(parseExactly(text))));
}

function answer(work: () => unknown): number {
  reseed();
  try {
    output = encode(stringify(work()));
    if (!input) native("extism:host/env/output_set", send(output), output.length);
    return 0;
  } catch (error) {
    native("extism:host/env/error_set", send(explain(error)));
    return 1;
  }
}

function explain(error: unknown): string {
  if (error instanceof ToolError) return `${error.kind}: ${error.message}`;
  if (!(error instanceof Error)) return show(error) || "it threw an empty text";
  console.error(error);
  if (error.name === "Error" && error.message) return error.message;
  return trace(error)
    .split("\n")
    .slice(0, 2)
    .join("")
    .replace(/ {2}at .*\((.*)\)$/, " ($1)");
}
