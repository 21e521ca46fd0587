package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

// BenchmarkCall times one caller through the Go API, and through the official client on a stream.
func BenchmarkCall(b *testing.B) {
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	h, err := host.Open(b.Context(), testkit.Starter(b, testkit.Files{
		"policies/probe.cedar": `permit (principal, action in Action::"plugin:probe", resource);`,
		"token":                "a-secret-token",
		"data/small":           strings.Repeat("x", 100),
		"data/large":           strings.Repeat("x", 1<<20),
		"empty.db":             "",
		"toolgate.yaml": fmt.Sprintf(`
secrets: {token: {file: token}}
tools: {notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}}
plugins:
  notify: {config: {url: %q}, http: [{url: %[1]q, methods: POST, secret: token, fields: {to: "{recipient}", subject: any, text: any}}]}
  probe:
    files: [{path: data, mount: /data, write: true, tools: [fetch, send]}]
    state: {tools: [fetch, send]}
    sql: {db: {dsn: "sqlite:empty.db", tools: fetch, statements: {
      rows: "with recursive n(i) as (select 1 union all select i + 1 from n where i < ?) select i, 'item ' || i as name from n"}}}`, service.URL),
	}))
	testkit.Must(b, err)
	defer h.Close()

	toServer, fromClient := io.Pipe()
	toClient, fromServer := io.Pipe()
	go func() { _ = server.Stdio(b.Context(), h, nil, staff, toServer, fromServer) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(b.Context(), &mcp.IOTransport{Reader: toClient, Writer: fromClient}, nil)
	testkit.Must(b, err)
	defer session.Close()

	echo := func(size int) string { return fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", size)) }
	for _, c := range []struct{ name, tool, input string }{
		{"100B", "echo", echo(100)},
		{"64KiB", "echo", echo(64 << 10)},
		{"1MiB", "echo", echo(1 << 20)},
		{"write", "notification_send", `{"recipient":"a@corp.example","template":"welcome"}`},
		{"read-100B", "fetch", `{"steps":[{"do":"read","a":"/data/small"}]}`},
		{"read-1MiB", "fetch", `{"steps":[{"do":"read","a":"/data/large"}]}`},
		{"save-100B", "send", `{"steps":[{"do":"write","a":"/data/out","b":"x","n":100}]}`},
		{"save-1MiB", "send", `{"steps":[{"do":"write","a":"/data/out","b":"x","n":1048576}]}`},
		{"query-1", "fetch", `{"steps":[{"do":"query","a":"db","b":"rows","params":[1]}]}`},
		{"query-1000", "fetch", `{"steps":[{"do":"query","a":"db","b":"rows","params":[1000]}]}`},
		{"state-set", "send", `{"steps":[{"do":"set","a":"key","b":"x","n":100}]}`},
		{"state-get", "fetch", `{"steps":[{"do":"get","a":"key"}]}`},
	} {
		direct := func(b *testing.B) {
			if result := h.Call(b.Context(), staff, api.Proposal{Tool: c.tool, Input: []byte(c.input)}); result.Status != api.Success {
				b.Fatal(result)
			}
		}
		direct(b)
		b.Run("api/"+c.name, func(b *testing.B) {
			for b.Loop() {
				direct(b)
			}
		})
		b.Run("stdio/"+c.name, func(b *testing.B) {
			for b.Loop() {
				if result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.input)}); err != nil || result.IsError {
					b.Fatal(result, err)
				}
			}
		})
	}
}
