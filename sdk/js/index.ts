// The SDK for plugins in TypeScript and JavaScript. Register each tool at the top level.
//
// A plugin starts once, and every call begins from a copy of that moment. Nothing that a call changes is
// there for the next one, and whatever the top level computes, random values too, is the same in all of them.

import { type Binary, base64, bytesOf, isBinary } from "./bytes.ts";
import type { Result } from "./content.ts";
import { host, parseError, plugin as registry, ToolError } from "./host.ts";
import { parseExactly, stringify } from "./json.ts";
import { type Infer, jsonSchemaOf, parse, type Schema } from "./schema.ts";

export { audio, type Content, image, link, type Result, resource, text } from "./content.ts";
export { type Entry, type Kind, ToolError } from "./host.ts";
export type { Infer, Schema } from "./schema.ts";

export interface Spec<In, Out> {
  /** A letter and up to 63 more letters, digits, _ or -. */
  name: string;
  description: string;
  /** The host holds the tool to it. It is "write" unless set. */
  effect?: "read" | "write" | "destructive";
  input?: In;
  output?: Out;
}

type Handler<In, Returned> = (input: Infer<In>) => Returned | Promise<Returned>;

/** Registers a tool that returns text, images, audio or resources, as an MCP result. */
export function tool<const In extends Schema = Schema, const Out extends Schema | undefined = undefined>(
  spec: Spec<In, Out> & { result: "content" },
  handler: Handler<In, Result<Infer<Out>>>,
): void;
/** Registers a tool. The host checks the input against its schema first. A string that it returns is plain text. */
export function tool<const In extends Schema = Schema, const Out extends Schema | undefined = undefined>(
  spec: Spec<In, Out>,
  handler: Handler<In, Infer<Out>>,
): void;
export function tool(spec: Spec<Schema, Schema> & { result?: string }, handler: (input: never) => unknown): void {
  const { name, description = "", effect = "write", input, output, result, ...unknown } = spec;
  for (const key in unknown) throw new Error(`tool ${name} has ${key}, which is not input, output, effect or result`);
  registry.tools.push({
    name,
    describe() {
      try {
        return { name, description, effect, input: jsonSchemaOf(input, "input"), output: jsonSchemaOf(output, "output"), result };
      } catch (cause) {
        throw new Error(`tool ${name}: ${(cause as Error).message}`);
      }
    },
    async run(value) {
      const returned = await handler((await parse(input, value, (faults) => new ToolError("invalid", faults))) as never);
      const parseOutput = (data: unknown) => parse(output, data, (faults) => new Error(`the tool's output is wrong: ${faults}`));
      if (result !== "content") return parseOutput(returned);
      const { structuredContent, isError } = returned as Result;
      if (isError || structuredContent === undefined) return returned;
      return { ...(returned as Result), structuredContent: await parseOutput(structuredContent) };
    },
  });
}

/** What a plugin says about itself. `needs` shows the operator what it wants, in the form of grants, and grants nothing. */
export interface Info {
  version?: string;
  needs?: {
    http?: { url: string; methods?: string[]; secret?: string | object; [key: string]: unknown }[];
    files?: { mount: string; write?: boolean }[];
    sql?: Record<string, { statements: Record<string, string | object> }>;
    state?: boolean;
  };
}

export function plugin(info: Info): void {
  registry.info = info;
}

const decode = (bytes: Uint8Array) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);

function checked(name: string, ...blocks: (string | Uint8Array)[]): string {
  const answer = host().ask(name, ...blocks);
  const failure = host().ask("toolgate:host/v1/failure");
  if (failure.length > 0) throw parseError(decode(failure));
  return decode(answer);
}

/** Returns a value from the plugin's config in toolgate.yaml. */
export function config(key: string): string | undefined {
  return decode(host().ask("extism:host/env/config_get", key)) || undefined;
}

/** What the host has verified about the running call. */
export interface Claims {
  sub: string;
  act: { sub: string };
  tool: string;
  scope?: string;
  resources: string[];
  outcome: string;
  approvals?: string[];
  grants?: object;
  jti: string;
  exp: number;
  correlation_id: string;
}

export function capability(): Claims {
  return JSON.parse(checked("toolgate:host/v1/capability"));
}

export function caller(): { user: string; agent: string } {
  const claims = capability();
  return { user: claims.sub, agent: claims.act.sub };
}

/** Tells the caller how far the tool is. `done` must rise each time. */
export function progress(done: number, total?: number, message?: string): void {
  host().ask("toolgate:host/v1/progress", stringify({ progress: done, total, message }));
}

function runStatement<Row>(database: string, statement: string, params: unknown[]): { rows?: Row[]; changed?: number } {
  const bound = params.map((param) => (isBinary(param) ? { $bytes: base64(param) } : param));
  return parseExactly(checked("toolgate:host/v1/sql", database, statement, stringify(bound)));
}

/** The operator's statements. `params` are those that the host does not bind itself. */
export const sql = {
  query: <Row = Record<string, unknown>>(database: string, statement: string, ...params: unknown[]): Row[] =>
    runStatement<Row>(database, statement, params).rows ?? [],
  /** Returns how many rows changed. */
  exec: (database: string, statement: string, ...params: unknown[]): number =>
    runStatement(database, statement, params).changed ?? 0,
};

/** Texts that last from one of a user's calls to the next. Setting "" removes the key. */
export const state = {
  get: (key: string): string | undefined => checked("toolgate:host/v1/state_get", key) || undefined,
  set: (key: string, value: string): void => void checked("toolgate:host/v1/state_set", key, value),
  keys: (prefix = ""): string[] => JSON.parse(checked("toolgate:host/v1/state_keys", prefix)) ?? [],
};

/** Files, at absolute paths under the operator's mounts. */
export const files = {
  read: (path: string) => host().disk.read(path),
  readText: (path: string) => new TextDecoder().decode(host().disk.read(path)),
  write: (path: string, content: string | Binary) => host().disk.write(path, bytesOf(content), false),
  append: (path: string, content: string | Binary) => host().disk.write(path, bytesOf(content), true),
  list: (path: string) => host().disk.list(path),
  stat: (path: string) => host().disk.stat(path),
  mkdir: (path: string) => host().disk.mkdir(path),
  remove: (path: string) => host().disk.remove(path),
  rename: (from: string, to: string) => host().disk.rename(from, to),
};
