package host_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

type files = testkit.Files

const canary = "canary/7Qx+Vb=s3cret-9fK2"

var staff = api.Caller{User: "u-1042", Agent: "desk"}

// settings sends the starter's mail to the upstream mock, for which UPSTREAM stands.
const settings = `
secrets:
  mail_token: {file: mail_token}
tools:
  notification_send:
    resource: {type: Domain, id: "{recipient}", as: email_domain, missing: defer}
plugins:
  notify:
    config: {url: UPSTREAM/v1/send}
    http:
      - {url: UPSTREAM/v1/send, methods: [POST], secret: mail_token, fields: {to: "{recipient}", subject: any, text: any}}
`

// A rig is a host on a real workspace and store, served over MCP, with a mock of the service behind it.
type rig struct {
	*host.Host
	t        testing.TB
	dir      string
	node     *node.Node
	options  node.Options
	clock    *testkit.Clock
	database func() *store.Store
	upstream *httptest.Server
	front    *httptest.Server

	mu       sync.Mutex
	sessions map[string]*mcp.ClientSession
	received []string
	handler  http.HandlerFunc
	log      bytes.Buffer
}

func newRig(t *testing.T, extra files, options ...host.Option) *rig {
	t.Helper()
	t.Parallel()
	return openRig(t, extra, options...)
}

func openRig(t testing.TB, extra files, options ...host.Option) *rig {
	t.Helper()
	r := &rig{t: t, clock: &testkit.Clock{}, dir: testkit.Starter(t, nil)}
	r.database = testkit.Database(t, r.clock)
	r.options.Log = slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))
	for _, option := range options {
		option(&r.options)
	}
	r.upstream = httptest.NewServer(r)
	t.Cleanup(r.upstream.Close)
	t.Cleanup(func() {
		if r.stop(); t.Failed() {
			t.Log(r.logged())
		}
	})
	r.write(files{"toolgate.yaml": settings, "mail_token": canary + "\n"})
	r.restart(extra)
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	r.mu.Lock()
	r.received = append(r.received, strings.TrimSpace(fmt.Sprintf("%s %s %s", request.Method, request.RequestURI, body)))
	handler := r.handler
	r.mu.Unlock()
	if handler != nil {
		handler(w, request)
	}
}

func (r *rig) handle(handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = handler
}

func (r *rig) requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.received)
}

func (r *rig) wantRequests(count int) {
	r.t.Helper()
	if got := r.requests(); len(got) != count {
		r.t.Fatalf("the service got %d requests, want %d: %q", len(got), count, got)
	}
}

func (r *rig) fill(text string) string { return strings.ReplaceAll(text, "UPSTREAM", r.upstream.URL) }

// inWorkers is for "make soak", since each restart then compiles the plugins again.
var inWorkers = strings.NewReplacer("  probe: {", "  probe: {isolation: process, ",
	"  probe:\n", "  probe:\n    isolation: process\n", "  notify:\n    config", "  notify:\n    isolation: process\n    config")

func (r *rig) write(changed files) {
	filled := files{}
	for name, content := range changed {
		if filled[name] = r.fill(content); name == "toolgate.yaml" && os.Getenv("TOOLGATE_TEST_WORKERS") != "" {
			filled[name] = inWorkers.Replace(filled[name])
		}
	}
	testkit.Write(r.t, r.dir, filled)
}

// restart is a new process on the same workspace and store, after some files have changed.
func (r *rig) restart(changed files) {
	r.t.Helper()
	r.stop()
	r.write(changed)
	r.Host, r.node = r.open()
	// A shared store takes an earlier version back only by a reload.
	if _, behind := errors.AsType[*node.BehindError](r.node.Ready()); behind {
		testkit.Must(r.t, r.Reload(r.t.Context()))
	}
	r.front, r.sessions = httptest.NewServer(server.New(r.Host, r.node)), map[string]*mcp.ClientSession{}
}

func (r *rig) open() (*host.Host, *node.Node) {
	r.t.Helper()
	options := r.options
	options.Store = r.database()
	n, err := node.Open(r.t.Context(), r.dir, options)
	testkit.Must(r.t, err)
	return host.On(n), n
}

func (r *rig) stop() {
	if r.Host == nil {
		return
	}
	for _, session := range r.sessions {
		_ = session.Close()
	}
	r.front.Close()
	testkit.Must(r.t, r.Close())
	r.Host = nil
}

// handOver frees the workspace for a host that opens a store of its own.
func (r *rig) handOver() string {
	r.stop()
	testkit.Must(r.t, os.Remove(r.path(".toolgate/seen.json")))
	return r.dir
}

func (r *rig) token(caller api.Caller) string {
	text, _, err := identity.Create(r.node.Ledger, caller, caller.Agent == "", 1000*time.Hour)
	testkit.Must(r.t, err)
	return text
}

func (r *rig) session(caller api.Caller) *mcp.ClientSession {
	key := fmt.Sprint(caller)
	if r.sessions[key] == nil {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(context.Background(),
			&mcp.StreamableClientTransport{Endpoint: r.front.URL + "/mcp", HTTPClient: &http.Client{Transport: testkit.Bearer(r.token(caller))}}, nil)
		testkit.Must(r.t, err)
		r.sessions[key] = session
	}
	return r.sessions[key]
}

// over makes a call with the official MCP client, and puts its result together again.
func (r *rig) over(caller api.Caller, tool, input string, meta mcp.Meta) api.Result {
	r.t.Helper()
	answer, err := r.session(caller).CallTool(r.t.Context(), &mcp.CallToolParams{Meta: meta, Name: tool, Arguments: json.RawMessage(r.fill(input))})
	if err != nil {
		r.t.Errorf("%s: %v", tool, err)
		return api.Result{}
	}
	var result api.Result
	encoded, _ := json.Marshal(answer.Meta["toolgate/result"])
	text := answer.Content[0].(*mcp.TextContent).Text
	if err := json.Unmarshal(encoded, &result); err != nil || result.CorrelationID == "" {
		r.t.Errorf("the result is %s: %v", encoded, err)
	}
	if !answer.IsError {
		result.Output = json.RawMessage(text)
	}
	if result.Code != "" && (!answer.IsError || !strings.Contains(text, result.Message)) {
		r.t.Errorf("%s does not reach the model as an error: %q", result.Code, text)
	}
	return result
}

func (r *rig) call(tool, input string) api.Result {
	r.t.Helper()
	return r.over(staff, tool, input, nil)
}

func mail(recipient string) string {
	return fmt.Sprintf(`{"recipient":%q,"template":"welcome"}`, recipient)
}

func proposal(tool, input string) api.Proposal {
	return api.Proposal{Tool: tool, Input: json.RawMessage(input)}
}

func (r *rig) notify(recipient string) api.Result {
	r.t.Helper()
	return r.call("notification_send", mail(recipient))
}

// want checks a result's code, and that its message and output have each of the texts.
func (r *rig) want(result api.Result, code api.Code, texts ...string) api.Result {
	r.t.Helper()
	if result.Code != code || result.Status != code.Status() {
		r.t.Fatalf("got %s %s (%s), want %q", result.Status, result.Code, result.Message, code)
	}
	for _, text := range texts {
		if said := result.Message + string(result.Output) + fmt.Sprint(result.Reasons); !strings.Contains(said, text) {
			r.t.Errorf("%.500q lacks %q", said, text)
		}
	}
	return result
}

func (r *rig) answer(pending api.Result, user string, accept bool) (api.Standing, error) {
	return r.Answer(r.t.Context(), api.Answer{Approval: pending.Approval.ID, Token: r.token(api.Caller{User: user}), Accept: accept})
}

func (r *rig) accept(pending api.Result, users ...string) {
	r.t.Helper()
	for _, user := range users {
		_, err := r.answer(pending, user, true)
		testkit.Must(r.t, err)
	}
}

func (r *rig) records(correlation string) (records []ledger.Record) {
	testkit.Must(r.t, ledger.List(r.node.Store, ledger.Filter{Correlation: correlation}, func(stored []byte) error {
		records = append(records, ledger.Record{})
		return json.Unmarshal(stored, &records[len(records)-1])
	}))
	return records
}

func (r *rig) wantStages(result api.Result, want string) []ledger.Record {
	r.t.Helper()
	records := r.records(result.CorrelationID)
	var stages []string
	for _, record := range records {
		stages = append(stages, string(record.Stage))
	}
	if got := strings.Join(stages, " "); got != want {
		r.t.Fatalf("the ledger has %q, want %q", got, want)
	}
	if last := records[len(records)-1]; last.Status != result.Status || last.Code != result.Code {
		r.t.Errorf("the ledger ends in %s %s, and the result is %s %s", last.Status, last.Code, result.Status, result.Code)
	}
	return records
}

func (r *rig) listed(caller api.Caller) string {
	r.t.Helper()
	list, err := r.session(caller).ListTools(r.t.Context(), nil)
	testkit.Must(r.t, err)
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func entity(uid, attributes string, parents ...string) string {
	reference := func(uid string) string {
		kind, id, _ := strings.Cut(uid, ":")
		return fmt.Sprintf(`{"type":%q,"id":%q}`, kind, id)
	}
	for i, parent := range parents {
		parents[i] = reference(parent)
	}
	return fmt.Sprintf(`{"uid":%s,"attrs":{%s},"parents":[%s]}`, reference(uid), attributes, strings.Join(parents, ","))
}

func entities(list ...string) string { return "[" + strings.Join(list, ",\n") + "]" }

const permitProbe = `permit (principal in Group::"staff", action in Action::"plugin:probe", resource);`
