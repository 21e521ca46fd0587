// The event loop. Host functions answer at once, so only promises and timers ever wait.

import { native, scratch, scratchAt } from "./native.ts";

const timers = new Map<number, { due: number; every?: number; run: () => void }>();
let lastTimer = 0;

const starter =
  (repeats: boolean) =>
  (callback: (...values: unknown[]) => void, delay = 0, ...values: unknown[]) => {
    const wait = Math.max(Number(delay) || 0, 0);
    timers.set(++lastTimer, { due: performance.now() + wait, every: repeats ? wait : undefined, run: () => callback(...values) });
    return lastTimer;
  };

export const setTimeout = starter(false);
export const setInterval = starter(true);
export const clearTimeout = (id: number) => void timers.delete(id);

function sleep(milliseconds: number) {
  const monotonicClock = 1;
  new Uint8Array(scratch.buffer).fill(0);
  scratch.setUint32(16, monotonicClock, true);
  scratch.setBigUint64(24, BigInt(Math.ceil(milliseconds * 1e6)), true);
  native("wasi_snapshot_preview1/poll_oneoff", scratchAt, scratchAt + 48, 1, scratchAt + 80);
}

function fireNextTimer() {
  if (timers.size === 0) throw new Error("it waits for a promise that nothing will settle");
  const [id, timer] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
  sleep(Math.max(timer.due - performance.now(), 0));
  if (timer.every === undefined) timers.delete(id);
  else timer.due = performance.now() + timer.every;
  timer.run();
}

/** Runs until a promise is settled. Timers that are left never fire. */
export function wait<T>(promise: Promise<T>): T {
  let outcome: (() => T) | undefined;
  promise.then(
    (value) => {
      outcome = () => value;
    },
    (error) => {
      outcome = () => {
        throw error;
      };
    },
  );
  try {
    for (;;) {
      if (native("drain") !== 0) throw native<unknown>("qjs_get_exception");
      if (outcome) return outcome();
      fireNextTimer();
    }
  } finally {
    timers.clear();
  }
}
