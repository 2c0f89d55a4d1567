import type { ErrorKind, Failure, RunResult } from './types.js'

/** The base of this package's errors. Thrown as it is, it means that nothing ran. */
export class RolecastError extends Error {
  override name = 'RolecastError'
  kind: ErrorKind = 'invalid'
}

/** The error for a request that the server refused. */
export function refusal({ message, data }: Failure): RolecastError {
  const error = new RolecastError(message)
  error.kind = data?.kind ?? 'other'
  return error
}

/** The session is closed, or its process has died. */
export class ClosedError extends RolecastError {
  override name = 'ClosedError'
  override kind: ErrorKind = 'unavailable'
}

/** A run ended without an answer. `result` holds its status, its id and the work so far. */
export class RunError extends RolecastError {
  override name = 'RunError'

  constructor(
    readonly result: RunResult,
    options?: ErrorOptions,
  ) {
    const detail = result.error ?? result.limit ?? result.approval?.name
    super(`run ${result.runId} ended as ${result.status}${detail ? `: ${detail}` : ''}`, options)
    this.kind = result.kind ?? 'other'
  }
}
