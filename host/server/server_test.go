package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

var staff = api.Caller{User: "u-1042", Agent: "desk"}

const (
	sum  = `{"operation":"add","a":"1","b":"2"}`
	call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"calculator","arguments":` + sum + `}}`
)

type served struct {
	*host.Host
	*testing.T
	node     *node.Node
	clock    testkit.Clock
	dir, url string
}

func serve(t *testing.T, files testkit.Files) *served {
	s := &served{T: t, dir: testkit.Starter(t, files)}
	var err error
	s.node, err = node.Open(t.Context(), s.dir, node.Options{Store: testkit.Database(t, &s.clock)(), Log: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	s.Host = host.On(s.node)
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- server.New(s.Host, s.node).Serve(ctx, listener) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		testkit.Must(t, errors.Join(<-stopped, s.Close()))
	})
	s.url = "http://" + listener.Addr().String()
	return s
}

func (s *served) token(caller api.Caller) string {
	text, _, err := identity.Create(s.node.Ledger, caller, caller.Agent == "", time.Hour)
	testkit.Must(s, err)
	return text
}

// send makes a request as a client of an earlier protocol does, with more headers in pairs.
func (s *served) send(method, path, token, body string, headers ...string) (int, string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	testkit.Must(s, err)
	headers = append(headers, "Authorization", "Bearer "+token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	testkit.Must(s, err)
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func (s *served) wantCall(want int, token string, headers ...string) {
	s.Helper()
	if status, answer := s.send("POST", "/mcp", token, call, headers...); status != want || strings.Contains(answer, `"result":"3"`) != (want == 200) {
		s.Errorf("got %d %s, want %d", status, answer, want)
	}
}

func TestEveryCallNeedsAnAgentsToken(t *testing.T) {
	s := serve(t, nil)
	s.wantCall(401, "")
	s.wantCall(401, "tg_invented")
	s.wantCall(401, s.token(api.Caller{User: staff.User}))

	revoked, expired := s.token(staff), s.token(staff)
	s.wantCall(200, revoked)
	s.wantCall(200, revoked)
	_, err := identity.Revoke(s.node.Ledger, revoked, "")
	testkit.Must(t, err)
	s.wantCall(401, revoked)

	s.wantCall(200, expired)
	s.clock.Advance(time.Hour)
	s.wantCall(401, expired)
}

func TestOriginHostAndSize(t *testing.T) {
	s := serve(t, testkit.Files{"toolgate.yaml": "public_url: https://gate.corp.example\ntools: {notification_send: {resource: {type: Domain, id: x}}}"})
	token := s.token(staff)
	if _, answer := s.send("POST", "/mcp", token, "["+call+"]"); !strings.Contains(answer, "not in a batch") {
		t.Errorf("a batch gave %s", answer)
	}
	s.wantCall(403, token, "Origin", "https://evil.test")
	s.wantCall(403, token, "Host", "evil.test")
	s.wantCall(200, token, "Host", "gate.corp.example")
	if status, answer := s.send("POST", "/mcp", token, strings.Replace(call, "add", strings.Repeat("x", 4<<20), 1)); !strings.Contains(answer, "the limit is 4194304") {
		t.Errorf("got %d %.200s", status, answer)
	}
}

func TestPublicPages(t *testing.T) {
	s := serve(t, nil)
	_, published := s.send("GET", "/.well-known/jwks.json", "", "")
	keys, err := jwk.ParseString(published)
	testkit.Must(t, err)
	capability, _ := s.Authorize(t.Context(), staff, api.Proposal{Tool: "calculator", Input: []byte(sum)})
	if _, err := jws.Verify([]byte(capability), jws.WithKeySet(keys)); err != nil {
		t.Errorf("the JWKS does not verify a capability: %v", err)
	}
	pending := s.Call(t.Context(), staff, api.Proposal{Tool: "notification_send", Input: []byte(`{"recipient":"a@partner.example","template":"welcome"}`)})
	link, _ := strings.CutPrefix(pending.Approval.URL, "http://localhost:7420")
	for path, want := range map[string]string{"/healthz": "ok", link: pending.Approval.Command, "/approvals/%3Cb%3E": "not found"} {
		if _, page := s.send("GET", path, "", ""); !strings.Contains(page, want) {
			t.Errorf("%s: got %s", path, page)
		}
	}
}

func TestEachProtocolVersionOverAStream(t *testing.T) {
	s := serve(t, nil)
	for _, version := range []string{"2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		toServer, fromClient := io.Pipe()
		toClient, fromServer := io.Pipe()
		done := make(chan error)
		go func() { done <- server.Stdio(t.Context(), s.Host, s.node, staff, toServer, fromServer) }()
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(),
			&mcp.IOTransport{Reader: toClient, Writer: fromClient}, &mcp.ClientSessionOptions{ProtocolVersion: version})
		testkit.Must(t, err)

		list, err := session.ListTools(t.Context(), nil)
		testkit.Must(t, err)
		if got := session.InitializeResult().ProtocolVersion; got != version || len(list.Tools) != 2 || list.CacheScope != "private" {
			t.Fatalf("under %s, got %+v", got, list)
		}
		if calculator, notify := list.Tools[0], list.Tools[1]; calculator.OutputSchema == nil || !calculator.Annotations.ReadOnlyHint || notify.Annotations.ReadOnlyHint {
			t.Errorf("got %+v and %+v", calculator, notify)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "calculator", Arguments: json.RawMessage(sum)})
		if testkit.Must(t, err); fmt.Sprint(result.StructuredContent) != "map[exact:true result:3]" {
			t.Errorf("got %+v", result)
		}
		testkit.Must(t, session.Close())
		testkit.Must(t, <-done)
	}
}

func TestListingNeedsNoModule(t *testing.T) {
	s := serve(t, testkit.Files{"plugins/calculator/plugin.wasm": "this would not compile"})
	if _, list := s.send("POST", "/mcp", s.token(staff), `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`); !strings.Contains(list, `"name":"calculator"`) {
		t.Errorf("got %s", list)
	}
}

func TestCallsLeaveNothingRunningOrOpen(t *testing.T) {
	usage := func() (goroutines, descriptors int) {
		http.DefaultClient.CloseIdleConnections()
		open, _ := os.ReadDir("/proc/self/fd")
		return runtime.NumGoroutine(), len(open)
	}
	round := func(t *testing.T) {
		s := serve(t, nil)
		token := s.token(staff)
		var group sync.WaitGroup
		for range 16 {
			group.Go(func() {
				for range 10 {
					s.wantCall(200, token)
				}
			})
		}
		group.Wait()
	}
	t.Run("first", round)
	goroutines, descriptors := usage()
	t.Run("second", round)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for g, d := usage(); g > goroutines || d > descriptors; g, d = usage() {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			t.Fatalf("%d goroutines and %d descriptors became %d and %d", goroutines, descriptors, g, d)
		}
	}
}
