// What joins a plugin to its host: the real one in runtime/, or the one in test.ts.

/** An entry of a folder. */
export interface Entry {
  name: string;
  type: "file" | "directory" | "other";
}

/** Files, at absolute paths under the operator's mounts. */
export interface Disk {
  read(path: string): Uint8Array;
  write(path: string, content: Uint8Array, append: boolean): void;
  list(path: string): Entry[];
  stat(path: string): { type: Entry["type"]; size: number; modified: Date };
  mkdir(path: string): void;
  remove(path: string): void;
  rename(from: string, to: string): void;
}

export interface Host {
  /** Calls an import whose parameters and result are blocks. */
  ask(name: string, ...blocks: (string | Uint8Array)[]): Uint8Array;
  disk: Disk;
}

export interface Registered {
  name: string;
  describe(): object;
  run(input: unknown): Promise<unknown>;
}

export const plugin: { host?: Host; info: object; tools: Registered[] } = { info: {}, tools: [] };

export function find(name: string): Registered {
  const tool = plugin.tools.find((tool) => tool.name === name);
  if (!tool) throw new Error(`the plugin has not registered the tool ${name}`);
  return tool;
}

export function host(): Host {
  if (!plugin.host) throw new Error("this works only in a built plugin, or under @toolgate/sdk/test");
  return plugin.host;
}

/** Why something failed. An error from the host is "denied" if grants or limits do not allow it. */
export type Kind = "invalid" | "not_found" | "conflict" | "denied" | "unavailable";

/** An error of some kind. If a handler throws one, the caller gets the kind, with advice on what to do next. */
export class ToolError extends Error {
  override name = "ToolError";
  kind: Kind;

  constructor(kind: Kind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

/** Reads an error as the host writes it: its kind, a colon and its text. */
export function parseError(text: string): ToolError {
  const colon = text.indexOf(": ");
  return new ToolError(text.slice(0, colon) as Kind, text.slice(colon + 2));
}
