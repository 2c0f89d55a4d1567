package rolecast

import (
	"context"
	"sync/atomic"
)

// Script takes the place of a model, for unit tests with no key and no network.
type Script func(context.Context, ModelRequest) (ModelReply, error)

// Replies is a Script that gives these replies in turn, and fails when asked for more.
func Replies(replies ...ModelReply) Script {
	var given atomic.Int64
	return func(context.Context, ModelRequest) (ModelReply, error) {
		if turn := int(given.Add(1)); turn <= len(replies) {
			return replies[turn-1], nil
		}
		return ModelReply{}, ToolErrorf("it has no reply left: add one to its script")
	}
}

// Say is a scripted answer.
func Say(text string) ModelReply { return ModelReply{Content: text} }

// CallTool is a scripted reply that calls one tool.
func CallTool(name string, arguments any) ModelReply {
	return ModelReply{Calls: []ToolCall{{Name: name, Arguments: arguments}}}
}
