import { ToolError } from './errors.js'

interface Issue {
  readonly message: string
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined
}

type Checked<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] }

/** The part of Standard Schema and Standard JSON Schema that is used here. Zod 4 has both. */
interface StandardSchema<T> {
  readonly '~standard': {
    readonly types?: { readonly output: T } | undefined
    validate(value: unknown): Checked<T> | Promise<Checked<T>>
    readonly jsonSchema: { input(options: { target: 'draft-2020-12' }): Record<string, unknown> }
  }
}

type JsonSchema = Record<string, unknown> & { '~standard'?: undefined }

/** A JSON Schema, or a library's schema that gives one and the type `T` too. */
export type Schema<T> = StandardSchema<T> | JsonSchema

/** `owner` names the tool or the answer in an error. */
export function jsonSchema(schema: Schema<unknown>, owner: string): Record<string, unknown> {
  if (typeof schema !== 'object' || schema === null) {
    throw new TypeError(`${owner}: give a schema, such as {} for no parameters`)
  }
  // A bare shape would pass for a JSON Schema that checks nothing.
  if (!schema['~standard'] && Object.values(schema).some((value) => Object(value)['~standard'])) {
    throw new TypeError(`${owner}: wrap the fields of a schema in an object schema, as in z.object({ … })`)
  }
  // Some providers refuse the `$schema` key.
  const { $schema: _, ...rest } = schema['~standard'] ? converted(schema['~standard'], owner) : schema
  return rest
}

function converted({ jsonSchema }: StandardSchema<unknown>['~standard'], owner: string): Record<string, unknown> {
  if (!jsonSchema) {
    const remedy = 'use Zod 4.2 or later in place of Zod 3, and wrap a schema of zod/mini in z.toJSONSchema(…)'
    throw new TypeError(`${owner}: its schema gives no JSON Schema: ${remedy}`)
  }
  try {
    return jsonSchema.input({ target: 'draft-2020-12' })
  } catch (cause) {
    const problem = cause instanceof Error ? cause.message : cause
    const remedy = 'take a JSON value and convert it, as in z.iso.date().transform((text) => new Date(text))'
    throw new TypeError(`${owner}: ${problem}: ${remedy}`, { cause })
  }
}

/**
 * A library's schema has the last word on a value, and may convert it. Its complaint is meant for the model, which can
 * then repair its value. A plain JSON Schema is the server's to check.
 */
export async function load<T>(schema: Schema<T>, value: unknown): Promise<T> {
  const checked = await schema['~standard']?.validate(value)
  if (checked?.issues) throw new ToolError(checked.issues.map(describe).join('; '))
  return checked ? checked.value : (value as T)
}

function describe({ message, path = [] }: Issue): string {
  const place = path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.')
  return place ? `${place}: ${message}` : message
}
