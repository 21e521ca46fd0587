package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

// openForBench returns a host whose settings have an isolation, and some more at their end.
func openForBench(b *testing.B, isolation, more string) (*host.Host, *node.Node) {
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	b.Cleanup(service.Close)
	n, err := node.Open(b.Context(), testkit.Starter(b, testkit.Files{
		"policies/probe.cedar":   `permit (principal, action in Action::"plugin:probe", resource);`,
		"token":                  "a-secret-token",
		"data/small":             strings.Repeat("x", 100),
		"data/large":             strings.Repeat("x", 1<<20),
		"empty.db":               "",
		"policies/a.cedarschema": "entity Tool;",
		"toolgate.yaml": fmt.Sprintf(`
secrets: {token: {file: token}}
tools: {notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}}
plugins:
  notify: {isolation: %[2]s, config: {url: %[1]q}, http: [{url: %[1]q, methods: POST, secret: token, fields: {to: "{recipient}", subject: any, text: any}}]}
  probe:
    isolation: %[2]s
    files: [{path: data, mount: /data, write: true, tools: [fetch, send]}]
    state: {tools: [fetch, send]}
    sql: {db: {dsn: "sqlite:empty.db", tools: fetch, statements: {
      rows: "with recursive n(i) as (select 1 union all select i + 1 from n where i < ?) select i, 'item ' || i as name from n"}}}
`+more, service.URL, isolation),
	}), node.Options{})
	testkit.Must(b, err)
	h := host.On(n)
	b.Cleanup(func() { _ = h.Close() })
	return h, n
}

func timeDirect(b *testing.B, name string, h *host.Host, tool, input string) {
	call := func(b *testing.B) {
		if result := h.Call(b.Context(), staff, api.Proposal{Tool: tool, Input: []byte(input)}); result.Status != api.Success {
			b.Fatal(result)
		}
	}
	call(b)
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			call(b)
		}
	})
}

// BenchmarkExtensions times a small call that has a fact from SQL, and one whose records go to a collector.
func BenchmarkExtensions(b *testing.B) {
	for name, settings := range map[string]string{
		"none":  "",
		"facts": `extensions: {e: {use: sql, config: {dsn: "sqlite:empty.db", types: {Tool: {query: "select $1 as id"}}}}}` + "\nfacts: [e]",
		"sink":  "extensions: {e: {use: http, config: {url: %[1]q}}}\nsinks: [e]",
	} {
		h, _ := openForBench(b, "wasm", settings)
		timeDirect(b, name, h, "echo", `{"text":"x"}`)
		testkit.Must(b, h.Close())
	}
}

// BenchmarkCall times one caller through the Go API, with and without a worker, and through the official client on a stream.
func BenchmarkCall(b *testing.B) {
	h, n := openForBench(b, "wasm", "")
	isolated, _ := openForBench(b, "process", "")
	toServer, fromClient := io.Pipe()
	toClient, fromServer := io.Pipe()
	go func() { _ = server.Stdio(b.Context(), h, n, staff, toServer, fromServer) }()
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
		timeDirect(b, "api/"+c.name, h, c.tool, c.input)
		timeDirect(b, "worker/"+c.name, isolated, c.tool, c.input)
		b.Run("stdio/"+c.name, func(b *testing.B) {
			for b.Loop() {
				if result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.input)}); err != nil || result.IsError {
					b.Fatal(result, err)
				}
			}
		})
	}
}

// BenchmarkStoreWork counts what 32 callers ask of PostgreSQL, beside it and a millisecond away.
func BenchmarkStoreWork(b *testing.B) {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		address := testkit.DistantPostgres(b, delay)
		h, n := openForBench(b, "wasm", "store: "+strings.ReplaceAll(address, "%", "%%"))
		var serial atomic.Int64
		for _, c := range []struct{ name, tool, input string }{
			{"pure", "echo", `{"text":"SERIAL"}`},
			{"read", "fetch", `{"steps":[{"do":"read","a":"/data/small"}]}`},
			{"write", "notification_send", `{"recipient":"SERIAL@corp.example","template":"welcome"}`},
		} {
			call := func() {
				input := strings.Replace(c.input, "SERIAL", fmt.Sprint(serial.Add(1)), 1)
				if result := h.Call(b.Context(), staff, api.Proposal{Tool: c.tool, Input: []byte(input)}); result.Status != api.Success {
					b.Error(result)
				}
			}
			call()
			b.Run(fmt.Sprint(delay, "/", c.name), func(b *testing.B) { testkit.MeasureStore(b, 32, call, n.Store) })
		}
		testkit.Must(b, h.Close())
	}
}
