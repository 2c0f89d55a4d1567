package rolecast

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxMessageBytes = 64 << 20
	closeTimeout    = 5 * time.Second
	callbackFailed  = -32000
	hidden          = "the application had an internal error"
)

type object = map[string]any

type message struct {
	ID     *int64          `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Failure        `json:"error"`
}

// request is under way until done is closed. The connection's mutex guards its events.
// Its callbacks get the values of ctx.
type request struct {
	id      int64
	ctx     context.Context
	events  []Event
	changed chan struct{}
	done    chan struct{}
	result  json.RawMessage
	err     error
	code    runCode
	// hiddenErr is the latest error of a callback that the model was not shown.
	hiddenErr atomic.Pointer[error]
}

// runCode is the code that one run brings.
type runCode struct {
	tools       []Tool
	delegates   []Delegate
	checkOutput func(json.RawMessage) error
}

// connection speaks JSON-RPC with a `rolecast serve` child process.
type connection struct {
	command *exec.Cmd
	input   io.WriteCloser
	host    *host
	gone    chan struct{}

	mutex     sync.Mutex
	lastID    int64
	requests  map[int64]*request
	callbacks map[int64]context.CancelFunc
	closed    error
}

func connect(binary string, environment []string, host *host) (*connection, error) {
	command := exec.Command(binary, "serve")
	command.Env, command.Stderr = environment, os.Stderr
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, command.Start()); err != nil {
		return nil, fmt.Errorf("cannot start %s (%w): install it, or set ROLECAST_BIN", binary, err)
	}
	c := &connection{
		command: command, input: input, host: host, gone: make(chan struct{}),
		requests: map[int64]*request{}, callbacks: map[int64]context.CancelFunc{},
	}
	go c.read(output)
	return c, nil
}

// open opens the session, and ends the process if that fails.
func (c *connection) open(ctx context.Context, params OpenParams) error {
	keep := context.AfterFunc(ctx, c.close)
	r, err := c.begin(ctx, "open", params, runCode{})
	if err == nil {
		err = r.finish(new(OpenResult))
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
	}
	return err
}

func (c *connection) isClosed() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.closed != nil
}

// begin makes a request, which ends soon after ctx does.
func (c *connection) begin(ctx context.Context, method string, params any, code runCode) (*request, error) {
	r := &request{ctx: ctx, code: code, changed: make(chan struct{}, 1), done: make(chan struct{})}
	c.mutex.Lock()
	err := errors.Join(ctx.Err(), c.closed)
	if err == nil {
		c.lastID++
		r.id = c.lastID
		c.requests[r.id] = r
	}
	c.mutex.Unlock()
	if err == nil {
		err = c.send(object{"id": r.id, "method": method, "params": params})
	}
	if err != nil {
		c.settle(r.id, nil, err)
		return nil, err
	}
	go func() {
		select {
		case <-ctx.Done():
			c.notify("cancel", CancelParams{ID: r.id})
		case <-r.done:
		}
	}()
	return r, nil
}

// finish waits for the answer, and stores it in result.
func (r *request) finish(result any) error {
	<-r.done
	if r.err != nil {
		return r.err
	}
	return json.Unmarshal(r.result, result)
}

// next waits for more of a request's events, and gives none once it has ended.
func (c *connection) next(r *request) []Event {
	for ended := false; ; {
		c.mutex.Lock()
		events := r.events
		r.events = nil
		c.mutex.Unlock()
		if len(events) > 0 || ended {
			return events
		}
		select {
		case <-r.changed:
		case <-r.done:
			ended = true
		}
	}
}

func (c *connection) notify(method string, params any) {
	_ = c.send(object{"method": method, "params": params})
}

func (c *connection) send(message object) error {
	message["jsonrpc"] = "2.0"
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(line) >= maxMessageBytes {
		return errTooLarge
	}
	// A file's writes do not interleave. One fails only when the process has gone, which read reports.
	_, _ = c.input.Write(append(line, '\n'))
	return nil
}

func (c *connection) close() {
	c.refuse(ErrClosed)
	_ = c.input.Close()
	defer time.AfterFunc(closeTimeout, func() { _ = c.command.Process.Kill() }).Stop()
	<-c.gone
}

// refuse makes every later request fail, and gives the first reason.
func (c *connection) refuse(reason error) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.closed == nil {
		c.closed = reason
	}
	return c.closed
}

func (c *connection) read(output io.Reader) {
	var err error
	for decoder := json.NewDecoder(output); err == nil; {
		var m message
		if err = decoder.Decode(&m); err == nil {
			err = c.receive(m)
		}
	}
	if err != io.EOF && err != io.ErrUnexpectedEOF {
		_ = c.refuse(fmt.Errorf("%w: rolecast serve wrote something that is not its protocol: %v", ErrClosed, err))
		_ = c.command.Process.Kill()
	}
	_ = c.command.Wait()
	reason := c.refuse(fmt.Errorf("%w: rolecast serve has died, with %v", ErrClosed, c.command.ProcessState))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, r := range c.requests {
		r.err = reason
		close(r.done)
	}
	clear(c.requests)
	for _, cancel := range c.callbacks {
		cancel()
	}
	close(c.gone)
}

func (c *connection) receive(m message) error {
	switch {
	case m.ID != nil && m.Method != "":
		c.answer(*m.ID, m.Method, m.Params)
		return nil
	case m.ID != nil && m.Error != nil:
		c.settle(*m.ID, nil, m.Error)
		return nil
	case m.ID != nil:
		c.settle(*m.ID, m.Result, nil)
		return nil
	}
	var notice struct {
		EventParams
		ReleaseParams
	}
	if err := json.Unmarshal(m.Params, &notice); err != nil {
		return err
	}
	if m.Method == "observed" {
		ctx := context.Background()
		if r := c.find(notice.ID); r != nil {
			ctx = r.ctx
		}
		c.host.observe(ctx, notice.Event)
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if r := c.requests[notice.ID]; m.Method == "event" && r != nil {
		r.events = append(r.events, notice.Event)
		select {
		case r.changed <- struct{}{}:
		default:
		}
	} else if cancel := c.callbacks[notice.ID]; m.Method == "cancel" && cancel != nil {
		cancel()
	} else if m.Method == "release" {
		c.host.shelves.Delete(notice.Activation)
	}
	return nil
}

func (c *connection) settle(id int64, result json.RawMessage, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if r := c.requests[id]; r != nil {
		delete(c.requests, id)
		r.result, r.err = result, err
		close(r.done)
	}
}

func (c *connection) find(id int64) *request {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.requests[id]
}

// originOf gives the request whose run makes a callback.
func (c *connection) originOf(params json.RawMessage) (*request, error) {
	var origin CallbackOrigin
	if err := json.Unmarshal(params, &origin); err != nil {
		return nil, err
	}
	if r := c.find(origin.RequestID); r != nil {
		return r, nil
	}
	return nil, errors.New("the callback names no request: use a client and a command of the same release")
}

func (c *connection) fail(id int64, err error) {
	_ = c.send(object{"id": id, "error": Failure{Code: callbackFailed, Message: fmt.Sprintf("%.65536v", err)}})
}

// answer runs a callback on a goroutine of its own.
func (c *connection) answer(id int64, method string, params json.RawMessage) {
	r, err := c.originOf(params)
	if err != nil {
		go c.fail(id, err)
		return
	}
	// The server says when a callback is no longer wanted.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.ctx))
	c.mutex.Lock()
	c.callbacks[id] = cancel
	c.mutex.Unlock()
	work := c.host.prepare(method, params, r)
	go func() {
		err := errors.New("the callback ended its goroutine")
		shown := hidden
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			if meant := new(ToolError); errors.As(err, &meant) {
				c.fail(id, meant)
			} else if err != nil {
				// A callback that was told to stop usually does so with an error.
				if ctx.Err() == nil {
					r.hiddenErr.Store(&err)
					c.host.report(ctx, err)
				}
				c.fail(id, errors.New(shown))
			}
			cancel()
			c.mutex.Lock()
			defer c.mutex.Unlock()
			delete(c.callbacks, id)
		}()
		var result any
		if result, err = work(ctx); err == nil {
			err = c.send(object{"id": id, "result": result})
			if err != nil && method == "tool" {
				shown = lostResult(err)
			}
		}
	}()
}

func lostResult(err error) string {
	reason := "it cannot be written as JSON"
	if err == errTooLarge {
		reason = err.Error()
	}
	return "The call succeeded, so do not repeat it. Its result is lost, as " + reason
}
