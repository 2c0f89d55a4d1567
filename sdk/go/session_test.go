// What is particular to Go. The scenarios cover the rest.
package rolecast

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func open(t *testing.T, tools ...Tool) *Session {
	home := t.TempDir()
	options := Options{Workspace: home, Environment: []string{"HOME=" + home}, Tools: tools}
	options.OnError = func(_ context.Context, err error) { t.Log(err) }
	session, err := Open(t.Context(), options)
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

func TestOnlyANamedWorkspaceBringsFileTools(t *testing.T) {
	bare, err := Open(t.Context(), Options{Environment: []string{"HOME=" + t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	defer bare.Close()
	for session, want := range map[*Session]bool{bare: false, open(t): true} {
		if tools, err := session.Tools(t.Context()); err != nil || slices.Contains(tools, "read") != want {
			t.Errorf("got %v, %v", tools, err)
		}
	}
}

type tenantKey struct{}

func TestCallbacksGetTheValuesOfWhoeverStartedTheRun(t *testing.T) {
	as := func(tenant string) context.Context { return context.WithValue(t.Context(), tenantKey{}, tenant) }
	var bothCalled, bothEnded sync.WaitGroup
	bothCalled.Add(2)
	login := func(hookCtx context.Context, _ Activation) (Equipment, error) {
		whoami := NewTool("whoami", "", func(ctx context.Context, _ struct{}) (string, error) {
			bothCalled.Done()
			bothCalled.Wait()
			return fmt.Sprintf("%v %v", hookCtx.Value(tenantKey{}), ctx.Value(tenantKey{})), nil
		})
		whoami.NeedsConfirmation = true
		return Equipment{Tools: []Tool{whoami}}, nil
	}
	var approvers sync.Map
	session, err := Open(as("opener"), Options{
		Environment: []string{"HOME=" + t.TempDir()},
		Skills:      []SkillDefinition{{Name: "crm", Description: "d", SystemPrompt: "p", OnActivate: "login"}},
		Hooks:       map[string]Hook{"login": {OnActivate: login}},
		Approve: func(ctx context.Context, request ApprovalRequest) (Approval, error) {
			approvers.Store(request.RunID, ctx.Value(tenantKey{}))
			return OnceApproval, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	for _, tenant := range []string{"ann", "bob"} {
		bothEnded.Add(1)
		go func() {
			defer bothEnded.Done()
			result, err := session.Call(as(tenant), "whoami", nil, RunOptions{Skills: []string{"crm"}, RunID: tenant})
			if approver, _ := approvers.Load(tenant); result.Content != tenant+" "+tenant || approver != tenant {
				t.Errorf("%s: got %q, approved as %v, %v", tenant, result.Content, approver, err)
			}
		}()
	}
	bothEnded.Wait()
}

func TestARunsSpansGoUnderTheContextsSpan(t *testing.T) {
	sent := make(chan []byte, 8)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		sent <- body
	}))
	defer collector.Close()
	traceID, spanID := strings.Repeat("a1", 16), strings.Repeat("b2", 8)
	session, err := Open(t.Context(), Options{
		Environment: []string{"HOME=" + t.TempDir(), "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL},
		Script:      Replies(CallTool("absent", nil), Say("Hi.")),
		Traceparent: func(context.Context) string { return "00-" + traceID + "-" + spanID + "-01" },
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := session.Run(t.Context(), "Hi.", RunOptions{Attachments: []Attachment{NewAttachment("a", []byte("b"))}}); err != nil {
		t.Fatal(err)
	}
	session.Close()
	spans := ""
	for len(sent) > 0 {
		spans += hex.EncodeToString(<-sent)
	}
	if !strings.Contains(spans, traceID) || !strings.Contains(spans, spanID) {
		t.Errorf("got %s", spans)
	}
}

func TestASessionWhoseProcessDiedRestarts(t *testing.T) {
	session := open(t, NewTool("one", "", func(context.Context, struct{}) (int, error) { return 1, nil }))
	first := session.connection.Load()
	if err := session.Restart(t.Context()); err != nil || session.Closed() || session.connection.Load() != first {
		t.Fatal("a live session restarted", err)
	}
	_ = first.command.Process.Kill()
	<-first.gone
	if !session.Closed() {
		t.Fatal("the death was not noticed")
	}
	err := session.Restart(t.Context())
	if result, callErr := session.Call(t.Context(), "one", nil, RunOptions{}); result.Content != "1" {
		t.Fatal(err, callErr)
	}
	session.Close()
	if err := session.Restart(t.Context()); !errors.Is(err, ErrClosed) {
		t.Fatal(err)
	}
}
