// Package rolecast runs declarative skills with any model, under permissions that hold.
//
// It starts the rolecast command, which must be on PATH or named by ROLECAST_BIN.
package rolecast

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	protocol = 1
	window   = 256
)

// Options says how to open a Session.
type Options struct {
	// Workspace is the folder that tools work in, and that rolecast.toml and skills are read from. If it is empty,
	// the session has no tools for files or commands.
	Workspace string
	// Settings are those of the command.
	Settings Settings
	// Skills are inline skills.
	Skills []SkillDefinition
	Tools  []Tool
	// Hooks are those that skills name in OnActivate.
	Hooks map[string]Hook
	// Approve answers when the policy asks. Without it, such calls are refused.
	Approve Approver
	// Decide takes the place of Approve, for answers that have a reason or changed arguments.
	Decide func(context.Context, ApprovalRequest) (Answer, error)
	// OnQuestion answers ask_user. An empty text or an error declines. Without it, there is nobody to ask.
	OnQuestion func(context.Context, QuestionRequest) (string, error)
	// Middleware is code around every model call and tool call.
	Middleware []Middleware
	// Observers get the events of every run, in order. They must return quickly, and must not wait for the session.
	Observers []func(context.Context, Event)
	// ObservedEvents are the types of event that they get. The default is all.
	ObservedEvents []EventType
	// Script takes the place of a model, for tests.
	Script Script
	// OnError gets the errors of callbacks that the model is not shown. The default is slog.ErrorContext.
	OnError func(context.Context, error)
	// Traceparent gives the W3C traceparent of a context's span, which a run's spans then go under.
	Traceparent func(context.Context) string
	// Binary is the command to start.
	Binary string
	// Environment is its whole environment, in place of this process's.
	Environment []string
}

// Session is a `rolecast serve` process. Any number of goroutines can use it at once.
type Session struct {
	connection  atomic.Pointer[connection]
	start       func(context.Context) (*connection, error)
	traceparent func(context.Context) string

	// restarting guards isClosedForGood.
	restarting      sync.Mutex
	isClosedForGood bool
}

// Ptr gives a pointer to a value, for an optional field.
func Ptr[T any](value T) *T { return &value }

// Open starts the process. The context bounds only the opening.
func Open(ctx context.Context, options Options) (*Session, error) {
	h := &host{
		hooks: maps.Clone(options.Hooks), decide: options.Decide, onQuestion: options.OnQuestion,
		observers: slices.Clone(options.Observers), script: options.Script, onError: options.OnError,
	}
	if options.Approve != nil {
		if options.Decide != nil {
			return nil, errors.New("rolecast: set Approve or Decide, and not both")
		}
		h.decide = options.Approve.decide
	}
	params := OpenParams{
		Protocol: protocol, Workspace: options.Workspace, Settings: &options.Settings, Skills: options.Skills,
		Tools: shelve(h.newShelf(sessionShelf), options.Tools), Approver: Ptr(h.decide != nil),
		OnQuestion: Ptr(h.onQuestion != nil), Scripted: Ptr(h.script != nil),
		Observer: Ptr(len(h.observers) > 0), ObservedEvents: options.ObservedEvents,
	}
	for _, middleware := range options.Middleware {
		steps := middleware.steps()
		h.middleware = append(h.middleware, steps)
		params.Middleware = append(params.Middleware, slices.AppendSeq([]MiddlewareStep{}, maps.Keys(steps)))
	}
	for name, hook := range options.Hooks {
		params.Hooks = append(params.Hooks, HostHook{Name: name, Skills: hook.Skills})
	}
	s := &Session{traceparent: options.Traceparent}
	s.start = func(ctx context.Context) (*connection, error) {
		c, err := connect(cmp.Or(options.Binary, os.Getenv("ROLECAST_BIN"), "rolecast"), options.Environment, h)
		if err != nil {
			return nil, err
		}
		return c, c.open(ctx, params)
	}
	if err := s.Restart(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Restart starts a new process with the same options if the last has died, and otherwise does nothing.
func (s *Session) Restart(ctx context.Context) error {
	s.restarting.Lock()
	defer s.restarting.Unlock()
	if s.isClosedForGood {
		return ErrClosed
	}
	if !s.Closed() {
		return nil
	}
	c, err := s.start(ctx)
	if err == nil {
		s.connection.Store(c)
	}
	return err
}

// Closed reports whether the session was closed, or its process has died.
func (s *Session) Closed() bool {
	c := s.connection.Load()
	return c == nil || c.isClosed()
}

// Close cancels the runs under way, and waits for the process to end.
func (s *Session) Close() error {
	s.restarting.Lock()
	s.isClosedForGood = true
	s.restarting.Unlock()
	s.connection.Load().close()
	return nil
}

// PID gives the id of the process.
func (s *Session) PID() int { return s.connection.Load().command.Process.Pid }

// Run runs a prompt, until ctx ends. Every ending but an answer gives a *RunError.
func (s *Session) Run(ctx context.Context, prompt string, options RunOptions) (RunResult, error) {
	return s.finish(ctx, "run", RunParams{Prompt: prompt, Options: &options}, s.runCode(ctx, &options))
}

// Stream runs a prompt as events, of which the last holds the result. Leaving the loop cancels the run.
func (s *Session) Stream(ctx context.Context, prompt string, options RunOptions) iter.Seq2[Event, error] {
	return s.stream(ctx, "run", RunParams{Prompt: prompt, Options: &options, Window: Ptr[int64](window)}, s.runCode(ctx, &options))
}

// TypedResult is the result of a run whose answer has a type.
type TypedResult[T any] struct {
	RunResult
	Output T `json:"output"`
}

// Typed runs a prompt whose answer must fit the type T, and pass its method `Validate() error` if it has one.
// The model gets two turns to repair an answer that does not.
func Typed[T any](ctx context.Context, s *Session, prompt string, options RunOptions) (result TypedResult[T], err error) {
	if options.OutputSchema, err = schemaOf[T](); err != nil {
		return result, err
	}
	options.CheckOutput = Ptr(true)
	return typed[T](ctx, s, "run", RunParams{Prompt: prompt, Options: &options}, s.runCode(ctx, &options))
}

// Call makes one tool call, Skill included, under the same check as a model's.
func (s *Session) Call(ctx context.Context, name string, arguments map[string]any, options RunOptions) (RunResult, error) {
	return s.finish(ctx, "call", CallParams{Name: name, Arguments: arguments, Options: &options}, s.runCode(ctx, &options))
}

// Resume continues a run from the journal. Nothing that it finished is done again.
func (s *Session) Resume(ctx context.Context, runID string, options ResumeOptions) (RunResult, error) {
	return s.finish(ctx, "resume", ResumeParams{RunID: runID, Options: &options}, s.resumeCode(ctx, &options))
}

// StreamResume is Resume, as events.
func (s *Session) StreamResume(ctx context.Context, runID string, options ResumeOptions) iter.Seq2[Event, error] {
	return s.stream(ctx, "resume", ResumeParams{RunID: runID, Options: &options, Window: Ptr[int64](window)}, s.resumeCode(ctx, &options))
}

// Send steers a run at work, which reads the message before its next request. It fails if the run has ended.
// The caller may be nil.
func (s *Session) Send(ctx context.Context, runID, message string, caller *Caller) error {
	_, err := ask[any](ctx, s, "send", SendParams{RunID: runID, Message: message, Caller: caller})
	return err
}

// Stop cancels a run, also one of another replica's, and waits for its end. The caller may be nil.
func (s *Session) Stop(ctx context.Context, runID string, caller *Caller) error {
	_, err := ask[any](ctx, s, "stop", StopParams{RunID: runID, Caller: caller})
	return err
}

// Follow gives the events of a run that somebody else has started. Leaving the loop does not cancel the run.
func (s *Session) Follow(ctx context.Context, runID string, options FollowOptions) iter.Seq2[Event, error] {
	s.trace(ctx, &options.Traceparent)
	return s.stream(ctx, "follow", FollowParams{RunID: runID, Options: &options, Window: window}, runCode{})
}

// Work is a Temporal worker with this session's tools, hooks and middleware, until ctx ends.
func (s *Session) Work(ctx context.Context) error {
	_, err := ask[any](ctx, s, "work", object{})
	return err
}

// TypedResume is Resume, for a run that Typed began.
func TypedResume[T any](ctx context.Context, s *Session, runID string, options ResumeOptions) (TypedResult[T], error) {
	options.CheckOutput = Ptr(true)
	return typed[T](ctx, s, "resume", ResumeParams{RunID: runID, Options: &options}, s.resumeCode(ctx, &options))
}

// History gives the messages of a stored conversation. The caller may be nil.
func (s *Session) History(ctx context.Context, conversation string, caller *Caller) ([]map[string]any, error) {
	return ask[[]map[string]any](ctx, s, "history", HistoryParams{Conversation: conversation, Caller: caller})
}

// Runs gives the stored runs with their usage, latest first.
func (s *Session) Runs(ctx context.Context, query RunsParams) ([]RunSummary, error) {
	return ask[[]RunSummary](ctx, s, "runs", query)
}

// Forget erases a caller's runs, conversations and skills, and gives the number of runs.
func (s *Session) Forget(ctx context.Context, caller string) (int, error) {
	return ask[int](ctx, s, "forget", ForgetParams{Caller: caller})
}

// Tools gives the names of the tools.
func (s *Session) Tools(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, s, "tools", object{})
}

// Search gives at most limit skills that match a query, best first.
func (s *Session) Search(ctx context.Context, query string, limit int) ([]Hit, error) {
	return ask[[]Hit](ctx, s, "search", SearchParams{Query: query, Limit: Ptr(int64(limit))})
}

// Diff gives what a run changed in the workspace, by tools or commands. The caller may be nil.
func (s *Session) Diff(ctx context.Context, runID string, caller *Caller) (Changes, error) {
	return ask[Changes](ctx, s, "diff", ChangesParams{RunID: runID, Caller: caller})
}

// Undo takes back a run's changes, and keeps every later one. The caller may be nil.
func (s *Session) Undo(ctx context.Context, runID string, caller *Caller) (Undone, error) {
	return ask[Undone](ctx, s, "undo", ChangesParams{RunID: runID, Caller: caller})
}

// Redo reverses Undo for these files and folders, or for all if none is named. The caller may be nil.
func (s *Session) Redo(ctx context.Context, runID string, caller *Caller, files ...string) (Undone, error) {
	return ask[Undone](ctx, s, "redo", RedoParams{RunID: runID, Files: files, Caller: caller})
}

func ask[T any](ctx context.Context, s *Session, method string, params any) (result T, err error) {
	r, err := s.connection.Load().begin(ctx, method, params, runCode{})
	if err == nil {
		err = r.finish(&result)
	}
	return result, err
}

// runCode also fills in the traceparent, as resumeCode does.
func (s *Session) runCode(ctx context.Context, options *RunOptions) runCode {
	s.trace(ctx, &options.Traceparent)
	return runCode{tools: options.Tools, delegates: options.Delegates}
}

func (s *Session) resumeCode(ctx context.Context, options *ResumeOptions) runCode {
	s.trace(ctx, &options.Traceparent)
	return runCode{tools: options.Tools, delegates: options.Delegates}
}

func (s *Session) trace(ctx context.Context, traceparent *string) {
	if *traceparent == "" && s.traceparent != nil {
		*traceparent = s.traceparent(ctx)
	}
}

func typed[T any](ctx context.Context, s *Session, method string, params any, code runCode) (result TypedResult[T], err error) {
	code.checkOutput = func(output json.RawMessage) error {
		_, err := load[T](output)
		return err
	}
	r, err := s.connection.Load().begin(ctx, method, params, code)
	if err != nil {
		return result, err
	}
	if result.RunResult, err = done(ctx, r); err != nil {
		return result, err
	}
	// RunResult holds numbers as float64, which would round a large integer.
	var raw struct{ Output json.RawMessage }
	if err = json.Unmarshal(r.result, &raw); err == nil {
		result.Output, err = load[T](raw.Output)
	}
	return result, err
}

func (s *Session) finish(ctx context.Context, method string, params any, code runCode) (RunResult, error) {
	r, err := s.connection.Load().begin(ctx, method, params, code)
	if err != nil {
		return RunResult{}, err
	}
	return done(ctx, r)
}

func (s *Session) stream(ctx context.Context, method string, params any, code runCode) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		c := s.connection.Load()
		r, err := c.begin(ctx, method, params, code)
		if err != nil {
			yield(Event{}, err)
			return
		}
		read := 0
		for events := c.next(r); events != nil; events = c.next(r) {
			for _, event := range events {
				if !yield(event, nil) {
					// Once the run has ended, it can be resumed.
					cancel()
					<-r.done
					return
				}
				if read++; read%(window/2) == 0 {
					c.notify("credit", CreditParams{ID: r.id, Events: window / 2})
				}
			}
		}
		if _, err := done(ctx, r); err != nil {
			yield(Event{}, err)
		}
	}
}

func done(ctx context.Context, r *request) (result RunResult, err error) {
	if err = r.finish(&result); err == nil && result.Status != "done" {
		cause := ctx.Err()
		if hiddenErr := r.hiddenErr.Load(); hiddenErr != nil && result.Status == "failed" {
			cause = *hiddenErr
		}
		err = &RunError{Result: result, cause: cause}
	}
	return result, err
}
