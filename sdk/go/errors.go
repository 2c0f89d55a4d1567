package rolecast

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrClosed means that the session is closed, or that its process has died.
var ErrClosed = errors.New("the session is closed")

// The kinds of error, for errors.Is. Each matches a *Failure, and the *RunError of a run that failed.
var (
	ErrInvalid     error = InvalidErrorKind
	ErrNotFound    error = NotFoundErrorKind
	ErrForbidden   error = ForbiddenErrorKind
	ErrBusy        error = BusyErrorKind
	ErrConflict    error = ConflictErrorKind
	ErrAuth        error = AuthErrorKind
	ErrRateLimit   error = RateLimitErrorKind
	ErrOverflow    error = OverflowErrorKind
	ErrUnavailable error = UnavailableErrorKind
)

// These match the *RunError of a run that waits on a person, and of one that a limit stopped.
var (
	ErrWaiting = errors.New("the run is waiting")
	ErrLimit   = errors.New("a limit stopped the run")
)

var errTooLarge = errors.New("a message is over 64 MiB: pass large data in a file")

func (k ErrorKind) Error() string { return string(k) }

// ToolError tells the model what went wrong in a tool or in middleware. It never reads other errors.
type ToolError struct{ Message string }

func (e *ToolError) Error() string { return e.Message }

// ToolErrorf formats a ToolError.
func ToolErrorf(format string, arguments ...any) error {
	return &ToolError{fmt.Sprintf(format, arguments...)}
}

// Is reports whether target is the Failure's kind.
func (f *Failure) Is(target error) bool { return f.Data != nil && target == f.Data.Kind }

// Error makes a Failure the error of a request that ran nothing.
func (f *Failure) Error() string { return f.Message }

// RunError means that a run ended without an answer. It wraps the context's error if that had ended, and for a
// failed run the latest error of a callback that the model was not shown.
type RunError struct {
	// Result holds the status, the run's id and the work so far.
	Result RunResult
	cause  error
}

func (e *RunError) Error() string {
	text, detail := fmt.Sprintf("run %s ended as %s", e.Result.RunID, e.Result.Status), ""
	if e.Result.Limit != nil {
		detail = string(*e.Result.Limit)
	} else if e.Result.Approval != nil {
		detail = e.Result.Approval.Name
	}
	if detail = cmp.Or(e.Result.Error, detail); detail != "" {
		return text + ": " + detail
	}
	return text
}

// Is reports whether target is the kind of the run's failure, or ErrWaiting or ErrLimit for such an ending.
func (e *RunError) Is(target error) bool {
	switch e.Result.Status {
	case "waiting":
		return target == ErrWaiting
	case "limit":
		return target == ErrLimit
	}
	return e.Result.Kind != nil && target == *e.Result.Kind
}

func (e *RunError) Unwrap() error { return e.cause }
