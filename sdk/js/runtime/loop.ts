// The event loop. Host functions answer at once, so only promises and timers ever wait.

import { native, scratch, scratchAt } from "./native.ts";

interface Timer {
  id: number;
  due: number;
  every?: number;
  run: () => void;
}

/** The queue is in order from next on. A timer that was cleared stays in it, and is no longer live. */
const queue: Timer[] = [];
const live = new Set<number>();
let next = 0;
let lastId = 0;

function schedule(timer: Timer) {
  let [low, high] = [next, queue.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (queue[middle].due <= timer.due) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, timer);
  live.add(timer.id);
  return timer.id;
}

const starter =
  (repeats: boolean) =>
  (callback: (...values: unknown[]) => void, delay = 0, ...values: unknown[]) => {
    const wait = Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31);
    return schedule({
      id: ++lastId,
      due: performance.now() + wait,
      every: repeats ? wait : undefined,
      run: () => callback(...values),
    });
  };

export const setTimeout = starter(false);
export const setInterval = starter(true);
export const clearTimeout = (id: number) => void live.delete(id);

function sleep(milliseconds: number) {
  const monotonicClock = 1;
  new Uint8Array(scratch.buffer).fill(0);
  scratch.setUint32(16, monotonicClock, true);
  scratch.setBigUint64(24, BigInt(Math.ceil(milliseconds * 1e6)), true);
  native("wasi_snapshot_preview1/poll_oneoff", scratchAt, scratchAt + 48, 1, scratchAt + 80);
}

function fireNextTimer() {
  if (live.size === 0) throw new Error("it waits for a promise that nothing will settle");
  const timer = queue[next++];
  if (!live.delete(timer.id)) return;
  sleep(Math.max(timer.due - performance.now(), 0));
  if (timer.every !== undefined) schedule({ ...timer, due: performance.now() + timer.every });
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
    live.clear();
    queue.length = next = 0;
  }
}
