export type Binary = ArrayBuffer | ArrayBufferView;

export const isBinary = (data: unknown): data is Binary => data instanceof ArrayBuffer || ArrayBuffer.isView(data);

/** Refuses anything else, which would otherwise count as empty. */
export function bytesOf(data: string | Binary): Uint8Array {
  if (typeof data === "string") return new TextEncoder().encode(data);
  if (!isBinary(data)) throw new TypeError(`text or bytes are needed here, and it is of type ${typeof data}; try JSON.stringify`);
  return ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
}

export function base64(data: Binary): string {
  if (typeof data === "string") throw new TypeError("bytes are needed here, and it is a text");
  return bytesOf(data).toBase64();
}
