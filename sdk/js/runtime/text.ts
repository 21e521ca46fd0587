import { type Binary, bytesOf } from "../bytes.ts";
import { decode, encode } from "./native.ts";

export class TextEncoder {
  readonly encoding = "utf-8";
  encode = (text = "") => encode(String(text));

  encodeInto(text: string, into: Uint8Array) {
    const all = encode(text);
    const fitting = all.subarray(0, startOfUnfinished(all.subarray(0, into.length)));
    into.set(fitting);
    return { read: decode(fitting).length, written: fitting.length };
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #held = new Uint8Array();
  #begun = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`a plugin can decode only UTF-8, and not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(data: Binary = new Uint8Array(), { stream = false } = {}): string {
    let bytes = bytesOf(data);
    if (this.#held.length > 0) bytes = Uint8Array.from([...this.#held, ...bytes]);
    const whole = bytes.subarray(0, stream ? startOfUnfinished(bytes) : undefined);
    this.#held = bytes.slice(whole.length);
    const text = decode(whole).toWellFormed();
    if (this.fatal && text.includes("\ufffd") && encode(text).join() !== whole.join()) throw new TypeError("it is not UTF-8");
    const dropsMark = !this.#begun && !this.ignoreBOM && text[0] === "\ufeff";
    this.#begun = stream && (this.#begun || text !== "");
    return dropsMark ? text.slice(1) : text;
  }
}

function startOfUnfinished(bytes: Uint8Array): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const leadingOnes = Math.clz32(~bytes[bytes.length - back] << 24);
    if (leadingOnes !== 1) return bytes.length - (leadingOnes > back ? back : 0);
  }
  return bytes.length;
}
