// What is particular to Go. The scenarios cover the rest.
package rolecast

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, tools ...Tool) *Session {
	home := t.TempDir()
	session, err := Open(t.Context(), Options{Workspace: home, Environment: []string{"HOME=" + home}, Tools: tools})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return session
}

type Stamp struct {
	When time.Time `json:"when,omitzero"`
}

type tree struct {
	Stamp
	ID       int64  `json:"id" description:"Unique."`
	Children []tree `json:"children,omitempty"`
	Next     *tree  `json:"next"`
	Hidden   string `json:"-"`
}

func TestArgumentsAreCheckedAndBuilt(t *testing.T) {
	session := open(t, NewTool("sum", "", func(_ context.Context, root tree) (int64, error) {
		return root.Children[0].ID + int64(root.When.Year()), nil
	}))
	good := object{"id": 1, "when": "2000-01-01T00:00:00Z", "children": []object{{"id": int64(1<<60 + 1)}}}
	if result, err := session.Call(t.Context(), "sum", good, RunOptions{}); result.Content != "1152921504606848977" {
		t.Errorf("got %q, %v", result.Content, err)
	}
	for place, bad := range map[string]object{
		"/children/0": {"id": 1, "children": []object{{}}},
		"/next":       {"id": 1, "next": 2},
		"Hidden":      {"id": 1, "Hidden": ""},
	} {
		if _, err := session.Call(t.Context(), "sum", bad, RunOptions{}); err == nil || !strings.Contains(err.Error(), place) {
			t.Errorf("%s: got %v", place, err)
		}
	}
	if _, err := schemaOf[struct{ C chan int }](); err == nil {
		t.Error("a channel got a schema")
	}
}

func TestEveryWayToFailIsAToolError(t *testing.T) {
	for _, call := range []func(context.Context, struct{}) (any, error){
		func(context.Context, struct{}) (any, error) { return make(chan int), nil },
		func(context.Context, struct{}) (any, error) { runtime.Goexit(); return nil, nil },
	} {
		_, err := open(t, NewTool("fail", "", call)).Call(t.Context(), "fail", nil, RunOptions{})
		if !errors.As(err, new(*RunError)) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAClosedSessionRefuses(t *testing.T) {
	session := open(t)
	session.Close()
	if _, err := session.Tools(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
	if _, err := Open(t.Context(), Options{Binary: "./absent"}); err == nil || !strings.Contains(err.Error(), "./absent") {
		t.Errorf("got %v", err)
	}
}
