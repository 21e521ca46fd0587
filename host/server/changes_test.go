package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

func TestClientsHearThatTheListChanged(t *testing.T) {
	s := serve(t, nil)
	heard, sessions := map[string]*atomic.Bool{}, map[string]*mcp.ClientSession{}
	for _, version := range []string{"2025-03-26", "2025-11-25", "2026-07-28"} {
		toServer, fromClient := io.Pipe()
		toClient, fromServer := io.Pipe()
		go func() { _ = server.Stdio(t.Context(), s.Host, s.node, staff, toServer, fromServer) }()
		for name, transport := range map[string]mcp.Transport{
			"stdio " + version: &mcp.IOTransport{Reader: toClient, Writer: fromClient},
			"HTTP " + version:  &mcp.StreamableClientTransport{Endpoint: s.url + "/mcp", HTTPClient: &http.Client{Transport: testkit.Bearer(s.token(staff))}},
		} {
			changed := &atomic.Bool{}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed.Store(true) },
			}).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
			testkit.Must(t, err)
			defer session.Close()
			if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 2 || changed.Load() {
				t.Fatalf("%s: got %v, %v", name, list, err)
			}
			heard[name], sessions[name] = changed, session
		}
	}
	// A client subscribes in the background, so it may miss the first change.
	changes := 0
	for name, session := range sessions {
		testkit.Eventually(t, name+" hears of it", func() bool {
			changes++
			testkit.Write(t, s.dir, testkit.Files{"policies/echo.cedar": fmt.Sprintf(`permit (principal, action == Action::"echo", resource); // %d`, changes)})
			testkit.Must(t, s.Reload(t.Context()))
			time.Sleep(50 * time.Millisecond)
			return heard[name].Load()
		})
		if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 3 {
			t.Errorf("%s: got %v, %v", name, list, err)
		}
	}
}

func TestAClientThatWasCutOffHearsOfAChange(t *testing.T) {
	s := serve(t, nil)
	first := func() string {
		conn := s.dial()
		defer conn.Close()
		_, _ = fmt.Fprintf(conn, "GET /mcp HTTP/1.0\r\nAuthorization: Bearer %s\r\nAccept: text/event-stream\r\n\r\n", s.token(staff))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // The connection is closed.
		testkit.Must(t, err)
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		return line
	}
	before := first()
	testkit.Write(t, s.dir, testkit.Files{"policies/calculator.cedar": ""})
	testkit.Must(t, s.Reload(t.Context()))
	if after := first(); before != ":\n" || after != "event: message\n" {
		t.Errorf("the streams begin with %q and %q", before, after)
	}
}
