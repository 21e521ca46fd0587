// The plugin that tests use to make a real JavaScript guest do things.

import * as sdk from "@toolgate/sdk";
import { z } from "zod";

const atStart = await Promise.resolve(Math.random());
let calls = 0;
const inviteable = z.email().refine((email) => !email.startsWith("root@"));
const source = { type: "object", required: ["code"], properties: { code: { type: "string" } } } as const;

// The code is the body of an async function.
const evaluate = ({ code }: { code: string }) =>
  new Function("sdk", "kept", `return (async () => { ${code} })()`)(sdk, { atStart, calls: ++calls });

sdk.tool({ name: "js_read", description: "Run code.", effect: "read", input: source }, evaluate);
sdk.tool({ name: "js_write", description: "Run code.", input: source }, evaluate);
sdk.tool({ name: "js_blocks", description: "Run code.", effect: "read", input: source, result: "content" }, evaluate);

sdk.tool(
  {
    name: "js_invite",
    description: "Take arguments by a library's schema.",
    effect: "read",
    input: z.object({ email: inviteable, seats: z.number().default(1), tags: z.array(z.string()).optional() }),
    output: z.object({ summary: z.string() }),
  },
  ({ email, seats, tags }) => ({ summary: `${email.toLowerCase()} ${seats} ${(tags as string[]).join()}`, dropped: true }),
);

sdk.tool(
  {
    name: "js_echo",
    description: "Return a text.",
    effect: "read",
    input: { type: "object", required: ["text"], properties: { text: { type: "string" } } },
    output: { type: "object", required: ["text"], properties: { text: { type: "string" } } },
  },
  async ({ text }) => ({ text }),
);
