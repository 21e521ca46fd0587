import { type Binary, base64 } from "./bytes.ts";

/** One block of a result, in MCP's form. Bytes are in base64. */
export type Content =
  | { type: "text"; text: string }
  | { type: "image" | "audio"; data: string; mimeType: string }
  | { type: "resource"; resource: { uri: string; mimeType?: string } & ({ text: string } | { blob: string }) }
  | { type: "resource_link"; uri: string; name: string; description?: string; mimeType?: string };

/** What a tool with `result: "content"` returns. */
export interface Result<Structured = unknown> {
  content: Content[];
  structuredContent?: Structured;
  isError?: boolean;
}

export const text = (text: string): Content => ({ type: "text", text });

export const image = (data: Binary, mimeType: string): Content => ({ type: "image", data: base64(data), mimeType });

export const audio = (data: Binary, mimeType: string): Content => ({ type: "audio", data: base64(data), mimeType });

export const resource = (uri: string, content: string | Binary, mimeType?: string): Content => ({
  type: "resource",
  resource: { uri, mimeType, ...(typeof content === "string" ? { text: content } : { blob: base64(content) }) },
});

export const link = (uri: string, name: string): Content => ({ type: "resource_link", uri, name });
