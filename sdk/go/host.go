package rolecast

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Tool is a function that a model can call. NewTool makes one from a typed function.
type Tool struct {
	Name        string
	Description string
	// Parameters is the JSON Schema that a call's arguments are checked against.
	Parameters map[string]any
	// NeedsConfirmation makes calls ask for approval, unless the policy allows them.
	NeedsConfirmation bool
	// Ordered makes a call run alone, in its place among those of its reply.
	Ordered bool
	// Idempotent says that it is safe to call again when a crash left a call's outcome unknown.
	Idempotent bool
	// Timeout replaces the ten minutes that a call may take.
	Timeout time.Duration
	// Call gives a string, which reaches the model as it is, an Output, or a value that does as JSON. An error or a
	// panic fails the call. The context has the values of the one that started the run, and ends when the result is no
	// longer wanted.
	Call func(ctx context.Context, arguments json.RawMessage) (any, error)
}

// MarshalJSON gives what the server needs to know of the tool.
func (t Tool) MarshalJSON() ([]byte, error) { return json.Marshal(t.spec()) }

func (t Tool) spec() HostTool {
	spec := HostTool{
		Name: t.Name, Description: t.Description, Parameters: t.Parameters, GivesOutput: Ptr(true),
		NeedsConfirmation: &t.NeedsConfirmation, Ordered: &t.Ordered, Idempotent: &t.Idempotent,
	}
	if t.Timeout != 0 {
		spec.Timeout = Ptr(t.Timeout.Seconds())
	}
	return spec
}

// Output is a tool's result with pictures. Each is the bytes of a PNG, JPEG, GIF or WebP file.
type Output struct {
	Content any
	Images  [][]byte
}

func outputOf(result any) ToolOutput {
	if pointer, ok := result.(*Output); ok && pointer != nil {
		result = *pointer
	}
	given, ok := result.(Output)
	if !ok {
		return ToolOutput{Content: result}
	}
	output := ToolOutput{Content: given.Content}
	for _, image := range given.Images {
		output.Images = append(output.Images, Image{Data: base64.StdEncoding.EncodeToString(image)})
	}
	return output
}

// NewAttachment makes a picture, a PDF or a text an attachment of a run.
func NewAttachment(name string, data []byte) Attachment {
	return Attachment{Name: name, Data: base64.StdEncoding.EncodeToString(data)}
}

// load reads a value that a model wrote. A complaint is meant for the model, which can then repair it.
func load[T any](raw json.RawMessage) (value T, err error) {
	if err = json.Unmarshal(raw, &value); err != nil {
		return value, &ToolError{err.Error()}
	}
	for _, form := range []any{&value, value} {
		if checked, ok := form.(interface{ Validate() error }); ok {
			if err := checked.Validate(); err != nil {
				return value, &ToolError{err.Error()}
			}
			break
		}
	}
	return value, nil
}

// NewTool makes a tool whose arguments are the fields of the struct A. It panics if A has no JSON Schema.
// If A has a method `Validate() error`, the model reads its error, and the call is not made.
func NewTool[A, R any](name, description string, call func(context.Context, A) (R, error)) Tool {
	parameters, err := schemaOf[A]()
	if err != nil {
		panic(fmt.Sprintf("rolecast: tool %s: %v", name, err))
	}
	decode := func(ctx context.Context, raw json.RawMessage) (any, error) {
		arguments, err := load[A](raw)
		if err != nil {
			return nil, err
		}
		return call(ctx, arguments)
	}
	return Tool{Name: name, Description: description, Parameters: parameters, Call: decode}
}

// ToolContext says who and what a tool is called for.
type ToolContext struct {
	Caller string
	RunID  string
	// Call is the call's address in the run.
	Call string
	// IdempotencyKey names this call among all runs, and stays the same if it is made again.
	IdempotencyKey string
	Metadata       map[string]any
}

type toolContextKey struct{}

// ToolContextOf gives the ToolContext from the context that a tool was called with.
func ToolContextOf(ctx context.Context) ToolContext {
	call, _ := ctx.Value(toolContextKey{}).(ToolContext)
	return call
}

// Equipment is what a hook gives one frame.
type Equipment struct {
	Tools []Tool
	// Conceal lists secrets to blank out of all that the run's tools return.
	Conceal []string
}

// Hook runs when a frame starts whose skill names it in OnActivate.
type Hook struct {
	OnActivate func(context.Context, Activation) (Equipment, error)
	// Skills lists the paths of the skills that may use it, besides the inline ones.
	Skills []string
}

// Approver answers when the policy asks. An error or a panic refuses the call.
type Approver func(context.Context, ApprovalRequest) (Approval, error)

func (approve Approver) decide(ctx context.Context, request ApprovalRequest) (Answer, error) {
	decision, err := approve(ctx, request)
	return Answer{Decision: &decision}, err
}

const sessionShelf int64 = 0

type shelf = atomic.Pointer[[]Tool]

type callback = func(context.Context) (any, error)

type host struct {
	// shelves maps each activation to its *shelf.
	shelves    sync.Map
	hooks      map[string]Hook
	decide     func(context.Context, ApprovalRequest) (Answer, error)
	onQuestion func(context.Context, QuestionRequest) (string, error)
	middleware []steps
	observers  []func(context.Context, Event)
	script     Script
	onError    func(context.Context, error)
}

func (h *host) observe(ctx context.Context, event Event) {
	for _, observer := range h.observers {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					h.report(ctx, fmt.Errorf("an observer panicked: %v", cause))
				}
			}()
			observer(ctx, event)
		}()
	}
}

func (h *host) report(ctx context.Context, err error) {
	if h.onError != nil {
		h.onError(ctx, err)
	} else {
		slog.ErrorContext(ctx, "a callback of rolecast failed", "error", err)
	}
}

func (h *host) newShelf(activation int64) *shelf {
	s := new(shelf)
	s.Store(new([]Tool))
	h.shelves.Store(activation, s)
	return s
}

func shelve(s *shelf, tools []Tool) []HostTool {
	tools = slices.Clone(tools)
	s.Store(&tools)
	specs := make([]HostTool, len(tools))
	for i, t := range tools {
		specs[i] = t.spec()
	}
	return specs
}

type toolParams struct {
	ToolContext
	Activation int64
	OfRun      bool
	Delegate   string
	Name       string
	Arguments  json.RawMessage
}

// toolsFor gives the tools that the called one is among.
func (h *host) toolsFor(call toolParams, r *request) []Tool {
	if call.OfRun {
		return r.code.tools
	}
	if call.Delegate != "" {
		for _, delegate := range slices.Backward(r.code.delegates) {
			if delegate.Name == call.Delegate {
				return delegate.Tools
			}
		}
	} else if s, ok := h.shelves.Load(call.Activation); ok {
		return *s.(*shelf).Load()
	}
	return nil
}

// prepare runs in the order of the messages, so that a release during a hook leaves nothing behind.
func (h *host) prepare(method string, params json.RawMessage, r *request) callback {
	var (
		activation Activation
		approval   ApprovalRequest
		question   QuestionRequest
		call       toolParams
		asked      ModelRequest
		answer     struct{ Output json.RawMessage }
		step       struct{ Middleware *int }
	)
	switch {
	case method == "tool" && json.Unmarshal(params, &call) == nil:
		for _, tool := range h.toolsFor(call, r) {
			if tool.Name == call.Name {
				return func(ctx context.Context) (any, error) {
					result, err := tool.Call(context.WithValue(ctx, toolContextKey{}, call.ToolContext), call.Arguments)
					return outputOf(result), err
				}
			}
		}
	case method == "model" && json.Unmarshal(params, &asked) == nil:
		return func(ctx context.Context) (any, error) { return h.script(ctx, asked) }
	case method == "checkOutput" && json.Unmarshal(params, &answer) == nil:
		return func(context.Context) (any, error) { return nil, r.code.checkOutput(answer.Output) }
	case method == "activate" && json.Unmarshal(params, &activation) == nil:
		s := h.newShelf(activation.Activation)
		return func(ctx context.Context) (any, error) {
			equipment, err := h.hooks[activation.Hook].OnActivate(ctx, activation)
			return ActivateResult{Tools: shelve(s, equipment.Tools), Conceal: equipment.Conceal}, err
		}
	case method == "approve" && json.Unmarshal(params, &approval) == nil:
		return func(ctx context.Context) (any, error) { return h.decide(ctx, approval) }
	case method == "ask" && json.Unmarshal(params, &question) == nil:
		return func(ctx context.Context) (any, error) {
			text, err := h.onQuestion(ctx, question)
			if text == "" {
				return nil, err
			}
			return text, err
		}
	case json.Unmarshal(params, &step) == nil && step.Middleware != nil:
		return func(ctx context.Context) (any, error) {
			return h.middleware[*step.Middleware][MiddlewareStep(method)](ctx, params)
		}
	}
	return func(context.Context) (any, error) {
		return nil, fmt.Errorf("this client cannot answer that %q", method)
	}
}
