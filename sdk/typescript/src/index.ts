export {
  AuthError,
  BusyError,
  ClosedError,
  ConflictError,
  ContextOverflowError,
  ForbiddenError,
  InvalidError,
  LimitError,
  NotFoundError,
  RateLimitError,
  RolecastError,
  RunError,
  ToolError,
  UnavailableError,
  WaitingError,
} from './errors.js'
export type {
  Approver,
  Equipment,
  Hook,
  Observer,
  OnActivate,
  OnQuestion,
  Tool,
  ToolContext,
  ToolOptions,
} from './host.js'
export { attachment, Output, tool } from './host.js'
export type { Middleware } from './middleware.js'
export type { Schema } from './schema.js'
export { type Script, toolCall } from './script.js'
export { type Abortable, type ChatOptions, Session, type SessionOptions, type Typed } from './session.js'
export type * from './types.js'
