package cli_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// run runs a verb that must succeed, and returns its output.
func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := toolgate(t, dir, args...)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func agentToken(t *testing.T, dir string) string {
	return run(t, dir, "token", "create", "--user", "u-1042", "--agent", "test")
}

func accept(t *testing.T, dir string, pending api.Result) {
	t.Helper()
	command := toolgate(t, dir, "approvals", "accept", pending.Approval.ID)
	command.Env = append(os.Environ(), "TOOLGATE_TOKEN="+run(t, dir, "token", "create", "--user", "u-1042", "--human"))
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// records also checks that the ledger has no gap.
func records(t *testing.T, dir string) (all []ledger.Record) {
	t.Helper()
	for line := range strings.Lines(run(t, dir, "audit", "list", "--json")) {
		all = append(all, ledger.Record{})
		if testkit.Must(t, json.Unmarshal([]byte(line), &all[len(all)-1])); all[len(all)-1].Seq != int64(len(all)) {
			t.Fatalf("record %d is %s", len(all), line)
		}
	}
	return all
}

// A mailbox is the service behind the notify plugin.
type mailbox struct {
	settings string
	mu       sync.Mutex
	sent     map[string]int
	before   func()
}

func newMailbox(t *testing.T) *mailbox {
	m := &mailbox{sent: map[string]int{}}
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ To string }
		_ = json.NewDecoder(r.Body).Decode(&message)
		m.mu.Lock()
		m.sent[message.To]++
		before := m.before
		m.mu.Unlock()
		if before != nil {
			before()
		}
	}))
	t.Cleanup(service.Close)
	m.settings = fmt.Sprintf(`
tools: {notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}}
plugins: {notify: {config: {url: %q}, limits: {timeout: 1m}, http: [{url: %[1]q, methods: POST}]}}
`, service.URL)
	return m
}

func (m *mailbox) got() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.sent)
}

func (m *mailbox) times(recipient string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sent[recipient]
}

// A process is "toolgate serve".
type process struct {
	*exec.Cmd
	t            *testing.T
	client       *http.Client
	url, metrics string

	mu  sync.Mutex
	log []string
}

func launch(t *testing.T, dir string, environment []string, args ...string) *process {
	t.Helper()
	p := &process{t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}},
		Cmd: toolgate(t, dir, append([]string{"serve", "--listen", "127.0.0.1:0", "--json"}, args...)...)}
	p.Env = append(os.Environ(), environment...)
	log, writer := io.Pipe()
	p.Stderr = writer
	testkit.Must(t, p.Start())
	go func() {
		for lines := bufio.NewScanner(log); lines.Scan(); {
			p.mu.Lock()
			p.log = append(p.log, lines.Text())
			p.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("the server's log ends:\n%s", strings.Join(p.logged("")[max(len(p.logged(""))-15, 0):], "\n"))
		}
	})
	return p
}

func serve(t *testing.T, dir string, args ...string) *process {
	return launch(t, dir, nil, args...).started()
}

func (p *process) started() *process {
	p.t.Helper()
	var announced struct{ URL, Metrics string }
	testkit.Must(p.t, json.Unmarshal([]byte(p.await("serving MCP")), &announced))
	p.url, p.metrics = strings.TrimSuffix(announced.URL, "/mcp"), announced.Metrics
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (p *process) logged(text string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.log), func(line string) bool { return !strings.Contains(line, text) })
}

func (p *process) await(text string) string {
	p.t.Helper()
	testkit.Eventually(p.t, "the log has "+text, func() bool { return len(p.logged(text)) > 0 })
	return p.logged(text)[0]
}

// send gives status 0 if no answer came.
func (p *process) send(method, url, body string, headers ...string) (int, string) {
	request, _ := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func (p *process) ready() bool {
	status, _ := p.send("GET", p.url+"/readyz", "")
	return status == http.StatusOK
}

// call gives a result with no Status, and the HTTP status in its Message, if there was none.
func (p *process) call(token, tool, input string, headers ...string) api.Result {
	status, body := p.send("POST", p.url+"/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, input),
		append(headers, "Authorization", "Bearer "+token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
	var answer struct {
		Result struct {
			Meta struct {
				Result api.Result `json:"toolgate/result"`
			} `json:"_meta"`
		}
	}
	if json.Unmarshal([]byte(body), &answer) != nil || answer.Result.Meta.Result.Status == "" {
		return api.Result{Message: fmt.Sprint(status, " ", body)}
	}
	return answer.Result.Meta.Result
}

func mail(recipient string) string {
	return fmt.Sprintf(`{"recipient":%q,"template":"welcome"}`, recipient)
}

func (p *process) notify(token, recipient string) api.Result {
	return p.call(token, "notification_send", mail(recipient))
}

func want(t *testing.T, result api.Result, code api.Code) api.Result {
	t.Helper()
	if result.Code != code || result.Status != code.Status() {
		t.Fatalf("got %+v, want %q", result, code)
	}
	return result
}

func wantRefused(t *testing.T, result api.Result) {
	t.Helper()
	if !strings.HasPrefix(result.Message, "401 ") {
		t.Errorf("the token is not refused: %+v", result)
	}
}

const forbidMail = `forbid (principal, action == Action::"notification_send", resource);`
