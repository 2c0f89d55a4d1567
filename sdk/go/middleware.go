package rolecast

import (
	"context"
	"encoding/json"
)

// Middleware is your own code around every model call and tool call. Set the steps that you need.
//
// Each returns what it changes, and the zero value changes nothing. An error or a panic refuses the step, and the
// reason is a ToolError's text.
type Middleware struct {
	// BeforeTask is called when a frame gets a task, such as a run's prompt.
	BeforeTask func(context.Context, TaskStep) (ContextChange, error)
	// BeforeAnswer is called when a frame is about to end with an answer. It can send the model back to work.
	BeforeAnswer func(context.Context, AnswerStep) (AnswerChange, error)
	// BeforeModel is called before each request to a model.
	BeforeModel func(context.Context, ModelStep) (ContextChange, error)
	// AfterModel is called with each reply, after its text has streamed.
	AfterModel func(context.Context, ReplyStep) (ReplyChange, error)
	// BeforeTool is called before each tool call. The schema and the permission check come afterwards.
	BeforeTool func(context.Context, ToolStep) (ToolChange, error)
	// AfterTool is called with each call's result. An error withholds the result, but does not undo the call.
	AfterTool func(context.Context, ResultStep) (ResultChange, error)
}

type handler = func(context.Context, json.RawMessage) (any, error)

type steps = map[MiddlewareStep]handler

func (m Middleware) steps() steps {
	all := steps{}
	addStep(all, BeforeTaskMiddlewareStep, m.BeforeTask)
	addStep(all, BeforeAnswerMiddlewareStep, m.BeforeAnswer)
	addStep(all, BeforeModelMiddlewareStep, m.BeforeModel)
	addStep(all, AfterModelMiddlewareStep, m.AfterModel)
	addStep(all, BeforeToolMiddlewareStep, m.BeforeTool)
	addStep(all, AfterToolMiddlewareStep, m.AfterTool)
	return all
}

func addStep[S, C any](all steps, name MiddlewareStep, take func(context.Context, S) (C, error)) {
	if take == nil {
		return
	}
	all[name] = func(ctx context.Context, params json.RawMessage) (any, error) {
		var step S
		if err := json.Unmarshal(params, &step); err != nil {
			return nil, err
		}
		return take(ctx, step)
	}
}
