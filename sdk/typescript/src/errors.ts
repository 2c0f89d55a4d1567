import type { ErrorKind, Failure, RunResult } from './types.js'

/** Throw it in a tool or in middleware to tell the model what went wrong. It never reads other errors. */
export class ToolError extends Error {
  override name = 'ToolError'
}

/** The base of the errors that a session throws. Unless it is a `RunError`, nothing ran. */
export class RolecastError extends Error {
  override name = 'RolecastError'
  kind: ErrorKind = 'other'
}

const BY_KIND = new Map<ErrorKind, typeof RolecastError>()

/** A class has one parent, so `instanceof` goes by the kind. A `RunError` then passes for the class of its kind too. */
function ofKind(kind: ErrorKind): typeof RolecastError {
  return class OfKind extends RolecastError {
    override name = this.constructor.name
    override kind = kind

    static override [Symbol.hasInstance](error: unknown): boolean {
      // biome-ignore lint/complexity/noThisInStatic: a subclass, such as ClosedError, inherits this method.
      if (this !== BY_KIND.get(kind)) return Function.prototype[Symbol.hasInstance].call(this, error)
      return error instanceof RolecastError && error.kind === kind
    }
  }
}

/** The request, a setting or a skill is wrong. Trying again will not help. */
export class InvalidError extends ofKind('invalid') {}
/** There is no such run, conversation or skill. */
export class NotFoundError extends ofKind('notFound') {}
/** It belongs to another caller, or a rule or middleware refuses it. */
export class ForbiddenError extends ofKind('forbidden') {}
/** Another process or task is working on it. Try again later. */
export class BusyError extends ofKind('busy') {}
/** It does not fit what is stored: the id is taken, or the run is not waiting. */
export class ConflictError extends ofKind('conflict') {}
/** A provider's key is missing or was refused. */
export class AuthError extends ofKind('auth') {}
/** A provider wants fewer requests, or the quota is used up. */
export class RateLimitError extends ofKind('rateLimit') {}
/** The request does not fit the model's context. */
export class ContextOverflowError extends ofKind('overflow') {}
/** A server, a worker or the journal cannot be reached or used. */
export class UnavailableError extends ofKind('unavailable') {}

for (const Class of [
  InvalidError,
  NotFoundError,
  ForbiddenError,
  BusyError,
  ConflictError,
  AuthError,
  RateLimitError,
  ContextOverflowError,
  UnavailableError,
]) {
  BY_KIND.set(new Class().kind, Class)
}

/** The error for a request that the server refused. */
export function refusal({ message, data }: Failure): RolecastError {
  const Class = BY_KIND.get(data?.kind ?? 'other') ?? RolecastError
  return new Class(message)
}

/** The session is closed, or its process has died. */
export class ClosedError extends UnavailableError {}

/**
 * A run ended without an answer. `result` holds its status, its id and the work so far.
 *
 * The error of a failed run is also an instance of the class of its kind, such as `RateLimitError`.
 */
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

/** The run waits on a person. `result.waiting` lists the calls, and a resume answers them. */
export class WaitingError extends RunError {}

/** A limit stopped the run. `result.limit` says which. */
export class LimitError extends RunError {}

export function runError(result: RunResult, cause: unknown): RunError {
  const options = cause === undefined ? undefined : { cause }
  if (result.status === 'waiting') return new WaitingError(result, options)
  if (result.status === 'limit') return new LimitError(result, options)
  return new RunError(result, options)
}
