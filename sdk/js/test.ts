// Runs a plugin's handlers under Node.js, with a stand-in for the host. It checks no JSON Schema and no grant.

import fs from "node:fs";
import path from "node:path";
import { type Disk, type Entry, find, plugin, ToolError } from "./host.ts";

export interface Options {
  user?: string;
  agent?: string;
  config?: Record<string, string>;
  /** Answers each request, whatever its host. */
  upstream?: (request: Request) => Response | Promise<Response>;
  /** Answers a statement with its rows, or with the number of rows that it changed. */
  sql?: (database: string, statement: string, params: unknown[]) => object[] | number;
  /** Give several calls the same one, for state that lasts. */
  state?: Map<string, string>;
  /** A folder for each mount. */
  files?: Record<string, string>;
  progress?: (report: { progress: number; total?: number; message?: string }) => void;
}

let last: Promise<unknown> = Promise.resolve();

/** Runs a tool, and returns its result as the host would read it. Calls take turns, as there is one `fetch`. */
export function call<Out = unknown>(name: string, input: object = {}, options: Options = {}): Promise<Out> {
  const result = last.then(() => run(name, input, options));
  last = result.catch(() => {});
  return result;
}

async function run(name: string, input: object, options: Options) {
  const tool = find(name);
  const imports = importsOf(name, options);
  plugin.host = {
    ask: (name, ...blocks) => Buffer.from(imports[path.posix.basename(name)](...blocks.map(String)) ?? ""),
    disk: diskOf(options.files ?? {}),
  };
  const network = globalThis.fetch;
  globalThis.fetch = async (...request) =>
    (options.upstream ?? (() => refuse("the test has no upstream")))(new Request(...request));
  try {
    return JSON.parse(JSON.stringify((await tool.run(JSON.parse(JSON.stringify(input)))) ?? null));
  } finally {
    globalThis.fetch = network;
    plugin.host = undefined;
  }
}

function refuse(reason: string): never {
  throw new ToolError("denied", reason);
}

function importsOf(tool: string, options: Options): Record<string, (...texts: string[]) => string | undefined> {
  const { user = "tester", agent = "test", state = new Map<string, string>() } = options;
  return {
    config_get: (key) => options.config?.[key],
    capability: () => JSON.stringify({ sub: user, act: { sub: agent }, tool, outcome: "allow", resources: [`Tool::"${tool}"`] }),
    progress: (report) => void options.progress?.(JSON.parse(report)),
    state_get: (key) => state.get(key),
    state_set: (key, value) => void (value ? state.set(key, value) : state.delete(key)),
    state_keys: (prefix) => JSON.stringify([...state.keys()].filter((key) => key.startsWith(prefix)).sort()),
    sql(database, statement, params) {
      const answer = options.sql?.(database, statement, JSON.parse(params)) ?? refuse("the test has no sql");
      return JSON.stringify(typeof answer === "number" ? { changed: answer } : { rows: answer });
    },
    failure: () => "",
  };
}

const typeOf = (file: fs.Stats | fs.Dirent): Entry["type"] =>
  file.isFile() ? "file" : file.isDirectory() ? "directory" : "other";

function diskOf(mounts: Record<string, string>): Disk {
  function on<T>(name: string, use: (real: string) => T): T {
    const within = (mount: string) => path.posix.relative(mount, name);
    const mount = Object.keys(mounts).find((mount) => within(mount).split("/")[0] !== "..");
    try {
      return use(path.join(mounts[mount ?? refuse(`${name}: it is under no mount`)], within(mount as string)));
    } catch (error) {
      const kind = ({ ENOENT: "not_found", EEXIST: "conflict" } as const)[(error as { code: "ENOENT" }).code];
      throw kind ? new ToolError(kind, `${name}: ${(error as Error).message}`) : error;
    }
  }
  return {
    read: (name) => on(name, (real) => new Uint8Array(fs.readFileSync(real))),
    write: (name, content, append) => on(name, (real) => fs.writeFileSync(real, content, { flag: append ? "a" : "w" })),
    list: (name) =>
      on(name, (real) => fs.readdirSync(real, { withFileTypes: true })).map((entry) => ({
        name: entry.name,
        type: typeOf(entry),
      })),
    stat(name) {
      const file = on(name, (real) => fs.statSync(real));
      return { type: typeOf(file), size: file.size, modified: file.mtime };
    },
    mkdir: (name) => on(name, (real) => fs.mkdirSync(real)),
    remove: (name) => on(name, (real) => (fs.statSync(real).isDirectory() ? fs.rmdirSync(real) : fs.unlinkSync(real))),
    rename: (from, to) => on(from, (source) => on(to, (target) => fs.renameSync(source, target))),
  };
}
