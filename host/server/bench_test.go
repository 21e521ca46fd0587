package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/server"
)

// BenchmarkCall is the server's share of a call, with no client or socket. It is for profiling.
func BenchmarkCall(b *testing.B) {
	server.TuneRuntime()
	n, err := node.Open(b.Context(), testkit.Starter(b, testkit.Files{"policies/all.cedar": "permit (principal, action, resource);"}), node.Options{})
	testkit.Must(b, err)
	h := host.On(n)
	defer h.Close()
	token, _, err := identity.Create(n.Store, api.Caller{User: "u-1042", Agent: "bench"}, false, time.Hour)
	testkit.Must(b, err)
	handler := server.Handler(h, n)
	for _, size := range []int{100, 64 << 10} {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":%q}}}`, strings.Repeat("x", size))
		send := func(b *testing.B) {
			request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/mcp", strings.NewReader(body))
			request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, request)
			if answer, _ := io.ReadAll(response.Body); !strings.Contains(string(answer), `"status":"success"`) {
				b.Errorf("got %.300s", answer)
			}
		}
		send(b)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					send(b)
				}
			})
		})
	}
}
