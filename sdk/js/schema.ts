/** A JSON Schema, or a schema of a library that has the Standard JSON Schema interface, such as Zod. */
export type Schema = { readonly type: "object"; readonly [keyword: string]: unknown } | Standard;

interface Standard {
  readonly "~standard": {
    readonly types?: { readonly output: unknown } | undefined;
    readonly validate: (value: unknown) => Verdict | Promise<Verdict>;
    readonly jsonSchema: Record<"input" | "output", (options: { target: "draft-2020-12" }) => object>;
  };
}

type Verdict = { readonly value?: unknown; readonly issues?: readonly Issue[] | undefined };

type Issue = { readonly message: string; readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined };

/** The type of the values that a schema allows. */
export type Infer<S> = S extends Standard
  ? NonNullable<S["~standard"]["types"]>["output"]
  : S extends { const: infer Value }
    ? Value
    : S extends { enum: readonly (infer Value)[] }
      ? Value
      : S extends { anyOf: readonly (infer Choice)[] } | { oneOf: readonly (infer Choice)[] }
        ? Infer<Choice>
        : S extends { type: infer Name }
          ? Named<S, Name extends readonly (infer One)[] ? One : Name>
          : unknown;

type Named<S, Name> = Name extends keyof Scalars
  ? Scalars[Name]
  : Name extends "array"
    ? (S extends { items: infer Item } ? Infer<Item> : unknown)[]
    : S extends { properties: infer Properties }
      ? Fields<Properties, S extends { required: readonly (infer Key)[] } ? Key : never>
      : Record<string, S extends { additionalProperties: infer Value } ? Infer<Value> : unknown>;

type Scalars = { string: string; number: number; integer: number; boolean: boolean; null: null };

type Fields<Properties, Required> = {
  -readonly [Key in keyof Properties as Key extends Required ? Key : never]: Infer<Properties[Key]>;
} & {
  -readonly [Key in keyof Properties as Key extends Required ? never : Key]?: Infer<Properties[Key]>;
};

const standardOf = (schema?: Schema) => (schema as Partial<Standard> | undefined)?.["~standard"];

export function jsonSchemaOf(schema: Schema | undefined, side: "input" | "output"): object | undefined {
  const standard = standardOf(schema);
  if (standard && !standard.jsonSchema) throw new Error(`its ${side} gives no JSON Schema; for Zod, use 4.2 or later`);
  if (Object.values(schema ?? {}).some(standardOf) && !standard) throw new Error(`wrap its ${side} in z.object()`);
  if (!standard) return schema;
  // The host's patterns have no look-around, and the library checks these itself.
  return JSON.parse(JSON.stringify(standard.jsonSchema[side]({ target: "draft-2020-12" })), (key, value) =>
    key === "pattern" && typeof value === "string" && /\(\?<?[=!]|\\[1-9u]|\\p\{\w{3}/.test(value) ? undefined : value,
  );
}

/** Applies a library's schema, which may have defaults and checks that JSON Schema does not. The host checks any other. */
export async function parse(schema: Schema | undefined, value: unknown, failure: (faults: string) => Error): Promise<unknown> {
  const verdict = (await standardOf(schema)?.validate(value)) ?? { value };
  if (!verdict.issues) return verdict.value;
  const place = ({ path = [] }: Issue) => path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  throw failure(verdict.issues.map((issue) => [place(issue), issue.message].filter(Boolean).join(": ")).join("; "));
}
