package rolecast

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrClosed means that the session is closed, or that its process has died.
var ErrClosed = errors.New("the session is closed")

// Error makes a Failure the error of a request that ran nothing.
func (f *Failure) Error() string { return f.Message }

// RunError means that a run ended without an answer. It wraps the context's error, if that had ended.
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

func (e *RunError) Unwrap() error { return e.cause }
