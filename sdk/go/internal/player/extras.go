package main

import (
	"context"
	"encoding/json"
	"strings"

	"rolecast"
)

type extras struct {
	Workspace      string
	Guard          bool
	Script         []reply
	ObservedEvents []rolecast.EventType
}

// reply is given as a text or as an object.
type reply rolecast.ModelReply

func (r *reply) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, &r.Content) == nil {
		return nil
	}
	return json.Unmarshal(raw, (*rolecast.ModelReply)(r))
}

func (e extras) addTo(options *rolecast.Options) {
	options.Workspace = e.Workspace
	options.OnError = func(_ context.Context, err error) {
		hiding.Lock()
		defer hiding.Unlock()
		hidden = append(hidden, err.Error())
	}
	if e.Guard {
		options.Middleware = []rolecast.Middleware{{}, guard}
	}
	if e.Script != nil {
		var replies []rolecast.ModelReply
		for _, one := range e.Script {
			replies = append(replies, rolecast.ModelReply(one))
		}
		options.Script = rolecast.Replies(replies...)
	}
	if options.ObservedEvents = e.ObservedEvents; e.ObservedEvents != nil {
		observe := func(_ context.Context, event rolecast.Event) { observed = append(observed, string(event.Type)) }
		options.Observers = append(options.Observers, observe)
	}
}

var guard = rolecast.Middleware{
	BeforeTask: func(_ context.Context, step rolecast.TaskStep) (change rolecast.ContextChange, err error) {
		if strings.Contains(step.Task, "forbidden") {
			err = rolecast.ToolErrorf("not here")
		}
		return change, err
	},
	BeforeAnswer: func(_ context.Context, step rolecast.AnswerStep) (change rolecast.AnswerChange, _ error) {
		if step.Answer == "draft" {
			change.SendBack = `["final"]`
		}
		return change, nil
	},
	BeforeModel: func(_ context.Context, step rolecast.ModelStep) (change rolecast.ContextChange, _ error) {
		if messages := step.Request.Messages; messages[len(messages)-1].Content == `["nudge"]` {
			change.Context = `["nudged"]`
		}
		return change, nil
	},
	AfterModel: func(_ context.Context, step rolecast.ReplyStep) (change rolecast.ReplyChange, _ error) {
		if step.Content == "rude" {
			change.Content = rolecast.Ptr("polite")
		}
		return change, nil
	},
	BeforeTool: func(_ context.Context, step rolecast.ToolStep) (change rolecast.ToolChange, err error) {
		switch step.Name {
		case "add":
			change.Arguments = object{"a": 20, "b": 3}
		case "tick":
			change.Ask = "It counts."
		case "who":
			err = errOutOfOrder
		}
		return change, err
	},
	AfterTool: func(_ context.Context, step rolecast.ResultStep) (change rolecast.ResultChange, _ error) {
		if step.Name == "echo" {
			change.Content = rolecast.Ptr("")
		}
		return change, nil
	},
}
