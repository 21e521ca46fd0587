// fetch, on the host's one request and answer. Bodies are whole, and never streams.

import { type Binary, bytesOf, isBinary } from "../bytes.ts";
import { parseError } from "../host.ts";
import type { AbortSignal } from "./abort.ts";
import { ask, decode, encode, native } from "./native.ts";
import { TextDecoder } from "./text.ts";

type HeadersInit = Iterable<string[]> | Record<string, string>;

export class Headers {
  #values = new Map<string, string>();

  constructor(init: HeadersInit = {}) {
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  get = (name: string) => this.#values.get(name.toLowerCase()) ?? null;
  has = (name: string) => this.#values.has(name.toLowerCase());
  set = (name: string, value: string) => void this.#values.set(name.toLowerCase(), String(value).trim());
  append = (name: string, value: string) => this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  delete = (name: string) => void this.#values.delete(name.toLowerCase());
  entries = () => [...this.#values].sort(([a], [b]) => (a < b ? -1 : 1)).values();
  keys = () => Array.from(this.entries(), ([name]) => name).values();
  values = () => Array.from(this.entries(), ([, value]) => value).values();

  forEach(visit: (value: string, name: string, headers: Headers) => void) {
    for (const [name, value] of this.entries()) visit(value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

type BodyInit = string | Binary | URLSearchParams | null;

class Body {
  headers: Headers;
  content: Uint8Array;

  constructor(body?: BodyInit, headers?: HeadersInit) {
    this.headers = new Headers(headers);
    if (body == null || isBinary(body)) {
      this.content = bytesOf(body ?? new ArrayBuffer(0));
      return;
    }
    const form = body instanceof URLSearchParams;
    if (!form && typeof body === "object") throw new TypeError("a body is text, bytes or URLSearchParams; use JSON.stringify");
    this.content = encode(String(body));
    if (!this.headers.has("content-type")) {
      this.headers.set("content-type", `${form ? "application/x-www-form-urlencoded" : "text/plain"};charset=UTF-8`);
    }
  }

  bytes = async () => this.content.slice();
  arrayBuffer = async () => this.content.slice().buffer;
  text = async () => new TextDecoder().decode(this.content);
  json = async () => JSON.parse(await this.text());
}

interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: BodyInit;
  redirect?: string;
  signal?: AbortSignal;
}

export class Request extends Body {
  url: string;
  method: string;
  signal?: AbortSignal;

  constructor(target: string | URL | Request, init: RequestInit = {}) {
    const base = target instanceof Request ? target : undefined;
    super(init.body ?? base?.content, init.headers ?? base?.headers);
    if ((init.redirect ?? "follow") !== "follow")
      throw new TypeError(`the host follows redirects, so redirect cannot be ${init.redirect}`);
    // Parsing is slow, and changes nothing in a URL that is plain already.
    const url = base?.url ?? String(target);
    this.url = /^https?:\/\/[\w.:-]+\/[\w/%&=?+,:~-]*$/.test(url) ? url : new URL(url).href.split("#")[0];
    this.method = (init.method ?? base?.method ?? "GET").toUpperCase();
    this.signal = init.signal ?? base?.signal;
  }

  clone = () => new Request(this);
}

export class Response extends Body {
  status: number;
  statusText: string;
  ok: boolean;
  url = "";

  constructor(body?: BodyInit, init: { status?: number; statusText?: string; headers?: HeadersInit } = {}) {
    super(body, init.headers);
    this.status = init.status ?? 200;
    this.statusText = init.statusText ?? "";
    this.ok = this.status >= 200 && this.status < 300;
  }

  static json(value: unknown, init?: ConstructorParameters<typeof Response>[1]) {
    const response = new Response(encode(JSON.stringify(value)), init);
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json");
    return response;
  }

  clone = () => Object.assign(new Response(this.content, this), { url: this.url });
}

export async function fetch(target: string | URL | Request, init?: RequestInit): Promise<Response> {
  const { method, url, headers, content, signal } = new Request(target, init);
  signal?.throwIfAborted();
  const body = ask(
    "extism:host/env/http_request",
    JSON.stringify({ method, url, headers: Object.fromEntries(headers) }),
    content,
  );
  const status = native("extism:host/env/http_status_code");
  const answered = JSON.parse(decode(ask("extism:host/env/http_headers")) || "{}") ?? {};
  if (status === 0) throw parseError(answered["toolgate-error"]);
  return Object.assign(new Response(body, { status, headers: answered }), { url });
}
