import { setTimeout } from "./loop.ts";

export class AbortSignal {
  aborted = false;
  reason: unknown;
  onabort?: (event: object) => void;
  #listeners = new Set<(event: object) => void>();

  static abort(reason?: unknown) {
    return AbortSignal.fire(new AbortSignal(), reason);
  }

  static timeout(milliseconds: number) {
    const signal = new AbortSignal();
    setTimeout(() => AbortSignal.fire(signal, new DOMException("it timed out", "TimeoutError")), milliseconds);
    return signal;
  }

  static any(signals: AbortSignal[]) {
    const joined = new AbortSignal();
    for (const signal of signals) {
      const pass = () => AbortSignal.fire(joined, signal.reason);
      if (signal.aborted) return pass();
      signal.addEventListener("abort", pass);
    }
    return joined;
  }

  static fire(signal: AbortSignal, reason: unknown = new DOMException("it was aborted", "AbortError")) {
    if (!signal.aborted) {
      Object.assign(signal, { aborted: true, reason });
      for (const listener of [signal.onabort, ...signal.#listeners]) listener?.({ type: "abort", target: signal });
    }
    return signal;
  }

  addEventListener(_type: "abort", listener: (event: object) => void) {
    this.#listeners.add(listener);
  }

  removeEventListener(_type: "abort", listener: (event: object) => void) {
    this.#listeners.delete(listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }
}

export class AbortController {
  readonly signal = new AbortSignal();

  abort(reason?: unknown) {
    AbortSignal.fire(this.signal, reason);
  }
}
