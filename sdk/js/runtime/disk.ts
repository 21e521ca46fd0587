// Files, on WASI preview 1.

import { type Disk, type Entry, type Kind, ToolError } from "../host.ts";
import { addressOf, decode, native, scratch, scratchAt, transfer, withText } from "./native.ts";

const errors: Record<number, [Kind, string]> = {
  2: ["denied", "no grant of this call allows it"],
  19: ["denied", "it is over a limit of the host"],
  20: ["conflict", "it exists"],
  31: ["invalid", "it is a folder"],
  44: ["not_found", "there is no such file or folder"],
  54: ["invalid", "it is not a folder"],
  55: ["conflict", "the folder is not empty"],
};

function check(path: string, errno: number) {
  if (errno === 0) return;
  const [kind, reason] = errors[errno] ?? ["unavailable", `it failed with WASI's error ${errno}`];
  throw new ToolError(kind, `${path}: ${reason}`);
}

const firstMount = 3;

function* mounts(): Generator<[number, string]> {
  for (let fd = firstMount; native("wasi_snapshot_preview1/fd_prestat_get", fd, scratchAt) === 0; fd++) {
    const name = new Uint8Array(scratch.getUint32(4, true));
    native("wasi_snapshot_preview1/fd_prestat_dir_name", fd, addressOf(name), name.length);
    yield [fd, decode(name).replace(/\/?$/, "/")];
  }
}

/** Lends a path as its mount and its name there. The host resolves any dots. */
function at(path: string, use: (mount: number, name: number, length: number) => number) {
  const within = [...mounts()].filter(([, mount]) => `${path}/`.startsWith(mount));
  // A path under no mount goes to the host too, for the refusal to be recorded.
  const [fd, mount] = within.sort((a, b) => b[1].length - a[1].length)[0] ?? [2 ** 31, ""];
  check(
    path,
    withText(path.slice(mount.length) || ".", (name, length) => use(fd, name, length)),
  );
}

const [follow, create, directory, truncate, appending] = [1, 1, 2, 8, 1];
const [mayRead, mayWrite] = [2, 64];

function opened<T>(path: string, how: number, rights: number, flags: number, use: (fd: number) => T): T {
  at(path, (mount, ...name) =>
    native("wasi_snapshot_preview1/path_open", mount, follow, ...name, how, rights, 0, flags, scratchAt),
  );
  const fd = scratch.getUint32(0, true);
  try {
    return use(fd);
  } finally {
    check(path, native("wasi_snapshot_preview1/fd_close", fd));
  }
}

const typeOf = (number: number): Entry["type"] => (number === 4 ? "file" : number === 3 ? "directory" : "other");

function stat(path: string) {
  at(path, (mount, ...name) => native("wasi_snapshot_preview1/path_filestat_get", mount, follow, ...name, scratchAt));
  const [size, modified] = [32, 48].map((offset) => Number(scratch.getBigUint64(offset, true)));
  return { type: typeOf(scratch.getUint8(16)), size, modified: new Date(modified / 1e6) };
}

function readAll(path: string, fd: number): Uint8Array {
  let bytes = new Uint8Array(4096);
  for (let size = 0; ;) {
    if (size === bytes.length) bytes = new Uint8Array(bytes.buffer.transfer(2 * size));
    check(path, transfer("wasi_snapshot_preview1/fd_read", fd, bytes.subarray(size)));
    if (scratch.getUint32(0, true) === 0) return new Uint8Array(bytes.buffer.transfer(size));
    size += scratch.getUint32(0, true);
  }
}

function listAll(path: string, fd: number): Entry[] {
  const [entries, bytes, head] = [[] as Entry[], new Uint8Array(16384), 24];
  const view = new DataView(bytes.buffer);
  for (let cookie = 0, used = bytes.length; used === bytes.length;) {
    check(path, native("wasi_snapshot_preview1/fd_readdir", fd, addressOf(bytes), bytes.length, cookie, scratchAt));
    used = scratch.getUint32(0, true);
    for (let start = 0, end = 0; start + head <= used; start = end) {
      end = start + head + view.getUint32(start + 16, true);
      if (end > used) break;
      entries.push({ name: decode(bytes.subarray(start + head, end)), type: typeOf(bytes[start + 20]) });
      cookie = Number(view.getBigUint64(start, true));
    }
  }
  return entries.filter(({ name }) => name !== "." && name !== "..").sort((a, b) => (a.name < b.name ? -1 : 1));
}

export const disk: Disk = {
  stat,
  read: (path) => opened(path, 0, mayRead, 0, (fd) => readAll(path, fd)),
  list: (path) => opened(path, directory, mayRead, 0, (fd) => listAll(path, fd)),
  write: (path, content, append) =>
    opened(path, append ? create : create | truncate, mayWrite, append ? appending : 0, (fd) => {
      for (let done = 0; done < content.length; done += scratch.getUint32(0, true)) {
        check(path, transfer("wasi_snapshot_preview1/fd_write", fd, content.subarray(done)));
      }
    }),
  mkdir: (path) => at(path, (...where) => native("wasi_snapshot_preview1/path_create_directory", ...where)),
  remove(path) {
    const folder = stat(path).type === "directory";
    const name = folder ? "wasi_snapshot_preview1/path_remove_directory" : "wasi_snapshot_preview1/path_unlink_file";
    at(path, (...where) => native(name, ...where));
  },
  rename: (from, to) =>
    at(from, (...source) => {
      at(to, (...target) => native("wasi_snapshot_preview1/path_rename", ...source, ...target));
      return 0;
    }),
};
