package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

func limited(t *testing.T, limits string) *served {
	t.Parallel()
	return serve(t, testkit.Files{"toolgate.yaml": "limits: {" + limits + "}\ntools: {notification_send: {resource: {type: Domain, id: x}}}"})
}

func (s *served) dial() net.Conn {
	conn, err := (&net.Dialer{}).DialContext(context.Background(), "tcp", strings.TrimPrefix(s.url, "http://"))
	testkit.Must(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	return conn
}

// begin sends the head of a request, and returns the first line of the answer: 100 if the body is wanted.
func (s *served) begin(token, length string) (net.Conn, string) {
	conn := s.dial()
	_, _ = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\nExpect: 100-continue\r\n%s\r\n\r\n", token, length)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return conn, line
}

func (s *served) wantBegun(status int, token string, bytes int) net.Conn {
	s.Helper()
	conn, line := s.begin(token, fmt.Sprint("Content-Length: ", bytes))
	if !strings.Contains(line, fmt.Sprint(" ", status, " ")) {
		s.Fatalf("got %q, want %d", line, status)
	}
	return conn
}

func (s *served) servesAgain(token string) {
	testkit.Eventually(s, "it serves again", func() bool {
		conn, line := s.begin(token, "Content-Length: 1")
		defer conn.Close()
		return strings.Contains(line, " 100 ")
	})
}

func TestRequestsPastTheLimitAreRefusedUnreadAndNoTokenTakesThemAll(t *testing.T) {
	s := limited(t, "requests: 4")
	greedy, second, third := s.token(staff), s.token(staff), s.token(staff)
	first := s.wantBegun(100, greedy, 1)
	s.wantBegun(100, greedy, 1)
	if status, answer := s.send("POST", "/mcp", greedy, call); status != 503 || !strings.Contains(answer, "limits.requests") {
		t.Errorf("got %d %s", status, answer)
	}
	s.wantBegun(100, second, 1)
	s.wantBegun(100, second, 1)
	s.wantBegun(503, third, 1)
	if status, _ := s.send("GET", "/readyz", "", ""); status != 200 {
		t.Errorf("/readyz gives %d", status)
	}
	testkit.Must(t, first.Close())
	s.servesAgain(third)
}

func TestBodiesAreBoundedTogether(t *testing.T) {
	s := limited(t, "bodies: 2MiB")
	greedy, other := s.token(staff), s.token(staff)
	s.wantBegun(413, greedy, 5<<20+1)
	first := s.wantBegun(100, greedy, 1<<20)
	s.wantBegun(503, greedy, 1)
	s.wantCall(200, other)

	withMeta := func(value string) string { return strings.Replace(call, `"name"`, `"_meta":{"a":`+value+`},"name"`, 1) }
	for content, want := range map[string]int{
		call: 200, strings.Repeat(" ", 1<<20) + call: 503,
		// Values count, and commas in a text are none.
		withMeta(`"` + strings.Repeat("0,", 400_000) + `"`):  200,
		withMeta("[" + strings.Repeat("0,", 40_000) + "0]"):  503,
		withMeta("[" + strings.Repeat("0,", 400_000) + "0]"): 413,
	} {
		conn, _ := s.begin(other, "Transfer-Encoding: chunked")
		go func() { _, _ = fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", len(content), content) }()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		testkit.Must(t, err)
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("%d bytes in chunks give %s", len(content), response.Status)
		}
	}
	testkit.Must(t, first.Close())
	s.servesAgain(greedy)
}

func TestConnectionsAreBoundedAndSilentOnesMakeRoom(t *testing.T) {
	s := limited(t, "connections: 3")
	token := s.token(staff)
	silent := s.dial()
	s.wantBegun(100, token, 1)
	s.wantBegun(100, token, 1)
	time.Sleep(1100 * time.Millisecond)
	s.wantBegun(100, token, 1)
	if _, err := silent.Read(make([]byte, 1)); err == nil {
		t.Error("the silent connection stays")
	}
	if refusal, _ := io.ReadAll(s.dial()); !strings.Contains(string(refusal), "503") || !strings.Contains(string(refusal), "limits.connections") {
		t.Errorf("got %q", refusal)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	s := limited(t, "")
	token := s.token(staff)
	for depth, want := range map[int]string{100: "nested", 2000: "depth", 2 << 20: "a request has up to"} {
		nested := strings.Replace(call, `"1"`, strings.Repeat("[", depth)+strings.Repeat("]", depth), 1)
		if _, answer := s.send("POST", "/mcp", token, nested); !strings.Contains(answer, want) {
			t.Errorf("%d levels give %.300s", depth, answer)
		}
	}
}
