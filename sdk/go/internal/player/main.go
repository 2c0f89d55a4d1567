// Plays a scenario: see sdk/scenarios/cases.py.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"rolecast"
)

type object = map[string]any

type step struct {
	Do, Prompt, Name, RunID, Query, Owner string
	Skill                                 rolecast.SkillDefinition
	Arguments                             object
	Options                               struct {
		rolecast.RunOptions
		Answer    *rolecast.Approval
		Answers   []rolecast.Answer
		Tools     []string   `json:"tools"`
		Delegates []delegate `json:"delegates"`
	}
}

// delegate is given as a name or as an object.
type delegate rolecast.Delegate

func (d *delegate) UnmarshalJSON(raw []byte) error {
	if json.Unmarshal(raw, &d.Name) == nil {
		return nil
	}
	var whole struct {
		rolecast.Delegate
		Tools []string `json:"tools"`
	}
	err := json.Unmarshal(raw, &whole)
	*d = delegate(whole.Delegate)
	d.Tools = mine(whole.Tools)
	return err
}

func mine(texts []string) (all []rolecast.Tool) {
	for _, text := range texts {
		all = append(all, simple("mine", func(context.Context) (any, error) { return text, nil }))
	}
	return all
}

type total struct {
	Total int      `json:"total"`
	Tags  []string `json:"tags"`
}

func (t total) Validate() error {
	if t.Total%2 == 0 {
		return errors.New("the total must be odd")
	}
	return nil
}

var (
	session          *rolecast.Session
	hidden, observed []string
	hiding           sync.Mutex
	ticks            atomic.Int64
	stalls           sync.WaitGroup
	stalled, onStall = context.WithCancel(context.Background())
	errOutOfOrder    = errors.New("out of order")
)

func simple(name string, call func(context.Context) (any, error)) rolecast.Tool {
	return rolecast.NewTool(name, "", func(ctx context.Context, _ struct{}) (any, error) { return call(ctx) })
}

func tools() []rolecast.Tool {
	type terms struct {
		A int `json:"a"`
		B int `json:"b"`
	}
	type echo struct {
		Text  string `json:"text"`
		Times int    `json:"times"`
	}
	wipe := simple("wipe", func(context.Context) (any, error) { return "wiped", nil })
	wipe.NeedsConfirmation = true
	return []rolecast.Tool{
		wipe,
		rolecast.NewTool("add", "", func(_ context.Context, t terms) (object, error) { return object{"sum": t.A + t.B}, nil }),
		rolecast.NewTool("echo", "", func(_ context.Context, e echo) (string, error) { return strings.Repeat(e.Text, e.Times), nil }),
		simple("fail", func(context.Context) (any, error) { panic(errOutOfOrder) }),
		simple("refuse", func(context.Context) (any, error) { return nil, rolecast.ToolErrorf("closed %s", "today") }),
		simple("photo", func(context.Context) (any, error) {
			return rolecast.Output{Content: "a dot", Images: [][]byte{[]byte("GIF89a\x01\x00\x01\x00\x00\x00\x00;")}}, nil
		}),
		simple("tick", func(context.Context) (any, error) { return ticks.Add(1), nil }),
		simple("stall", func(ctx context.Context) (any, error) {
			if stalled.Err() == nil {
				defer stalls.Done()
			}
			onStall()
			<-ctx.Done()
			return nil, ctx.Err()
		}),
		simple("nested", func(ctx context.Context) (any, error) {
			result, err := session.Call(ctx, "add", object{"a": 2, "b": 3}, rolecast.RunOptions{})
			return result.Content, err
		}),
		simple("kill", func(context.Context) (any, error) {
			server, _ := os.FindProcess(session.PID())
			return nil, server.Kill()
		}),
		simple("steer", func(ctx context.Context) (any, error) { return nil, session.Send(ctx, "steered", `["turned"]`, nil) }),
		simple("who", func(ctx context.Context) (any, error) {
			call := rolecast.ToolContextOf(ctx)
			return []any{call.Caller, call.IdempotencyKey, call.Metadata}, nil
		}),
		simple("exit", func(context.Context) (any, error) { os.Exit(0); return nil, nil }),
	}
}

func login(_ context.Context, a rolecast.Activation) (rolecast.Equipment, error) {
	whoami := simple("whoami", func(context.Context) (any, error) { return a.Caller + " token-1234", nil })
	return rolecast.Equipment{Tools: []rolecast.Tool{whoami}, Conceal: []string{"token-1234"}}, nil
}

func broken(context.Context, rolecast.Activation) (rolecast.Equipment, error) {
	return rolecast.Equipment{}, errOutOfOrder
}

func collect(events iter.Seq2[rolecast.Event, error]) (all []rolecast.Event, err error) {
	for event, err := range events {
		if err != nil {
			return nil, err
		}
		all = append(all, event)
	}
	return all, nil
}

func perform(ctx context.Context, s step) (any, error) {
	options, resume := s.Options.RunOptions, rolecast.ResumeOptions{Answer: s.Options.Answer, Answers: s.Options.Answers}
	options.Tools = mine(s.Options.Tools)
	for _, one := range s.Options.Delegates {
		options.Delegates = append(options.Delegates, rolecast.Delegate(one))
	}
	resume.Delegates = options.Delegates
	owner := &rolecast.Caller{ID: s.Owner}
	switch s.Do {
	case "run":
		return session.Run(ctx, s.Prompt, options)
	case "stream":
		return collect(session.Stream(ctx, s.Prompt, options))
	case "typed":
		return rolecast.Typed[total](ctx, session, s.Prompt, options)
	case "typedResume":
		return rolecast.TypedResume[total](ctx, session, s.RunID, resume)
	case "skills":
		return session.Skills(ctx, owner)
	case "addSkill":
		return nil, session.AddSkill(ctx, s.Skill, s.Owner)
	case "removeSkill":
		return nil, session.RemoveSkill(ctx, s.Name, s.Owner)
	case "declared":
		return session.Declared(ctx, s.Name)
	case "approveSkill":
		return session.ApproveSkill(ctx, s.Name)
	case "revokeSkill":
		return session.RevokeSkill(ctx, s.Name)
	case "history":
		return session.History(ctx, s.Name, owner)
	case "runs":
		return session.Runs(ctx, rolecast.RunsParams{Caller: s.Owner})
	case "forget":
		return session.Forget(ctx, s.Owner)
	case "hidden":
		return hidden, nil
	case "observed":
		return observed, nil
	case "call":
		return session.Call(ctx, s.Name, s.Arguments, options)
	case "resume":
		return session.Resume(ctx, s.RunID, resume)
	case "streamResume":
		return collect(session.StreamResume(ctx, s.RunID, resume))
	case "tools":
		return session.Tools(ctx)
	case "search":
		return session.Search(ctx, s.Query, 1)
	case "counts":
		// A goroutine ends in its own time, so a stall that was not cancelled shows as a hang.
		stalls.Wait()
		return object{"ticks": ticks.Load(), "stalls": 0}, nil
	case "cancel":
		stalls.Add(1)
		result, err := session.Run(stalled, s.Prompt, options)
		if !errors.Is(err, context.Canceled) {
			log.Fatalf("%v does not wrap the context's error", err)
		}
		return result, err
	case "abandon":
		for event := range session.Stream(ctx, s.Prompt, options) {
			if event.Type == "callStarted" {
				return event.Type, nil
			}
		}
	case "crowd":
		return crowd(ctx, s.Prompt), nil
	case "slow":
		return slow(ctx, s.Prompt)
	}
	return nil, errors.New("the step did nothing")
}

func crowd(ctx context.Context, prompt string) (all []string) {
	answers := make(chan string)
	for range 50 {
		go func() {
			result, _ := session.Run(ctx, prompt, rolecast.RunOptions{})
			answers <- result.Content
		}()
	}
	for range 50 {
		all = append(all, <-answers)
	}
	return all
}

func slow(ctx context.Context, prompt string) (any, error) {
	events, noted := 0, int64(0)
	for _, err := range session.Stream(ctx, prompt, rolecast.RunOptions{}) {
		for other := 0; events == 0 && other < 100 && err == nil; other++ {
			_, err = session.Run(ctx, `["ok"]`, rolecast.RunOptions{})
			noted = ticks.Load()
		}
		if err != nil {
			return nil, err
		}
		events++
	}
	return object{"ticks": noted, "events": events}, nil
}

func report(value any, err error) {
	outcome, unfinished := object{"value": value}, new(rolecast.RunError)
	if err != nil {
		outcome = object{"error": "refused", "message": err.Error()}
	}
	if errors.As(err, &unfinished) {
		outcome["error"], outcome["result"] = "run", unfinished.Result
	} else if errors.Is(err, rolecast.ErrClosed) {
		outcome["error"] = "closed"
	}
	for _, kind := range []error{rolecast.ErrInvalid, rolecast.ErrNotFound, rolecast.ErrForbidden} {
		if errors.Is(err, kind) {
			outcome["kind"] = kind.Error()
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(outcome); err != nil {
		log.Fatal(err)
	}
}

func main() {
	var plan struct {
		Settings rolecast.Settings
		Skills   []rolecast.SkillDefinition
		Approve  rolecast.Approval
		Steps    []step
		Extras   extras
	}
	err := json.NewDecoder(os.Stdin).Decode(&plan)
	if err != nil {
		log.Fatal(err)
	}
	hooks := map[string]rolecast.Hook{"login": {OnActivate: login, Skills: []string{"shelf/trusted"}}, "broken": {OnActivate: broken}}
	options := rolecast.Options{Settings: plan.Settings, Skills: plan.Skills, Tools: tools(), Hooks: hooks}
	plan.Extras.addTo(&options)
	options.OnQuestion = func(_ context.Context, request rolecast.QuestionRequest) (string, error) {
		return map[string]string{"Where?": "east"}[request.Questions[0].Question], nil
	}
	if plan.Approve == "reason" {
		options.Decide = func(context.Context, rolecast.ApprovalRequest) (rolecast.Answer, error) {
			return rolecast.Answer{Decision: rolecast.Ptr[rolecast.Approval]("no"), Reason: "Not today."}, nil
		}
	} else if plan.Approve != "" {
		options.Approve = func(context.Context, rolecast.ApprovalRequest) (rolecast.Approval, error) {
			if plan.Approve == "throw" {
				return "once", errOutOfOrder
			}
			return plan.Approve, nil
		}
	}
	ctx := context.Background()
	if session, err = rolecast.Open(ctx, options); err != nil {
		report(nil, err)
		return
	}
	defer session.Close()
	for _, s := range plan.Steps {
		report(perform(ctx, s))
	}
}
