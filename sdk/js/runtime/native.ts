// The one door from JavaScript to WebAssembly. Through it, the glue that "toolgate build" links to the engine
// calls the engine's exports and the host's imports, by their place in a list.

/** "toolgate build" adds this after the bundle. */
declare function toolgateLinked(): { natives: string[]; tools: string[]; places: Record<number, string> };

export const linked = toolgateLinked();

export const door = globalThis as unknown as { toolgate: (index: number, ...values: unknown[]) => unknown };
const enter = door.toolgate;
const indexes = new Map(linked.natives.map((name, index) => [name, index]));

export function native<T = number>(name: string, ...values: unknown[]): T {
  return enter(indexes.get(name) as number, ...values) as T;
}

const ignored = native("wasm_malloc", 8);

/** Where the bytes of an array are in linear memory. They never move. */
export const addressOf = (bytes: ArrayBufferView) => native("qjs_get_bytes", bytes, ignored, ignored + 4);

/** Room for what an import writes back. */
export const scratch = new DataView(new ArrayBuffer(128));
export const scratchAt = addressOf(scratch);

/** Lends a text as UTF-8. */
export function withText<T>(text: string, use: (address: number, length: number) => T): T {
  const address = native("qjs_get_string_len", text.toWellFormed(), scratchAt);
  if (!address) throw new RangeError("out of memory");
  try {
    return use(address, scratch.getUint32(0, true));
  } finally {
    native("qjs_free_cstring", address);
  }
}

export const encode = (text: string) =>
  withText(text, (address, length) => native<Uint8Array>("qjs_new_uint8_array", address, length));

export const decode = (bytes: Uint8Array) => native<string>("qjs_new_string", addressOf(bytes), bytes.length);

/** Copies content to a new block on the host, and returns its handle. */
export function send(content: string | Uint8Array): number {
  if (typeof content !== "string" && !(content instanceof Uint8Array))
    throw new TypeError(`a text is needed here, and it is of type ${typeof content}`);
  const copy = (address: number, length: number) => {
    const handle = native("extism:host/env/alloc", length);
    native("store", handle, address, length);
    return handle;
  };
  return typeof content === "string" ? withText(content, copy) : copy(addressOf(content), content.length);
}

export function load(from: number, length: number): Uint8Array {
  const bytes = new Uint8Array(length);
  native("load", from, addressOf(bytes), length);
  return bytes;
}

export function ask(name: string, ...blocks: (string | Uint8Array)[]): Uint8Array {
  const handle = native<number | undefined>(name, ...blocks.map(send));
  if (!handle) return new Uint8Array();
  const bytes = load(handle, native("extism:host/env/length", handle));
  native("extism:host/env/free", handle);
  return bytes;
}

/** Reads or writes one buffer. It returns WASI's error, and leaves the count at the start of scratch. */
export function transfer(name: string, descriptor: number, bytes: Uint8Array): number {
  scratch.setUint32(8, addressOf(bytes), true);
  scratch.setUint32(12, bytes.length, true);
  return native(name, descriptor, scratchAt + 8, 1, scratchAt);
}
