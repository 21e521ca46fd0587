// The engine's own generator is part of the snapshot, and would repeat in every call.

import { addressOf, native } from "./native.ts";

export function getRandomValues<T extends ArrayBufferView>(array: T): T {
  native("wasi_snapshot_preview1/random_get", addressOf(array), array.byteLength);
  return array;
}

const pool = new Uint32Array(128);
let left = 0;

export function reseed() {
  left = 0;
}

export function random(): number {
  left ||= getRandomValues(pool).length;
  left -= 2;
  return (pool[left] * 2 ** 21 + (pool[left + 1] >>> 11)) / 2 ** 53;
}

export function randomUUID(): string {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
