// JavaScript's values as JSON.
import { InvalidError } from './errors.js'

/** `JSON.stringify` drops a function in silence, and one among the options may be meant to guard a call. */
export function toJson(key: string, value: unknown): unknown {
  if (isCode(value)) {
    throw new InvalidError(
      `'${key}' is a ${typeof value}, and nothing of that name takes one here: check its name and place`,
    )
  }
  return plain(value)
}

/** For a tool's result, whose objects may have methods. */
export function resultToJson(key: string, value: unknown): unknown {
  if (key === 'content' && isCode(value)) throw new TypeError(`a ${typeof value} cannot be written as JSON`)
  return plain(value)
}

/** Replaces each half of a surrogate pair, which a cut through an emoji leaves and no UTF-8 can hold. */
export function wellFormed(json: string): string {
  // `JSON.stringify` escapes only the halves that stand alone.
  if (!json.includes('\\ud')) return json
  return json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (found) => (found === '\\\\' ? found : '\ufffd'))
}

function isCode(value: unknown): boolean {
  return typeof value === 'function' || typeof value === 'symbol'
}

/** `JSON.stringify` throws on a `bigint`, and writes a `Map` or a `Set` as `{}`. */
function plain(value: unknown): unknown {
  if (typeof value === 'bigint') return String(value)
  if (value instanceof Map) return Object.fromEntries(value)
  if (value instanceof Set) return [...value]
  return value
}
