package server

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/rollout"
)

const (
	// heartbeat keeps a proxy from taking a stream for dead.
	heartbeat = 25 * time.Second
	// A client that connects within absence of a change may have been cut off while it was made.
	absence = 5 * time.Minute

	stillHere   = ":\n\n"
	listChanged = "event: message\ndata: " + `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n\n"
)

// announceVersions tells clients that their list may have changed, until the node closes.
func announceVersions(n *node.Node, server *mcp.Server) {
	first := n.Current()
	go func() {
		for v := range n.Versions {
			if v != first {
				// The SDK announces only changes to its own list, which no client is shown.
				server.AddTool(&mcp.Tool{Name: "version", InputSchema: map[string]any{"type": "object"}}, nil)
			}
		}
	}()
}

func isStream(r *http.Request) bool {
	return r.URL.Path == "/mcp" && (r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen")
}

// streams ends each stream when the server drains. Before protocol 2026-07-28
// a client listens with a GET, which the SDK serves only to a session.
func (s *Server) streams(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isStream(r) {
			next.ServeHTTP(w, r)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.streaming, cancel)()
		if r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
			s.streamChanges(ctx, w)
		} else {
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}

func (s *Server) streamChanges(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	v, event := s.node.Current(), stillHere
	if missed, _ := rollout.ChangedWithin(s.node.Store, absence); missed {
		event = listChanged
	}
	for {
		if _, err := io.WriteString(w, event); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
			event = stillHere
		case <-v.Retired():
			if v == s.node.Current() {
				return // The node has closed.
			}
			v, event = s.node.Current(), listChanged
		}
	}
}
