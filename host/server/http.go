package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/node"
)

// A Server serves MCP and /v1 to the bearers of agent tokens, and the public pages to anyone.
type Server struct {
	http.Handler
	node        *node.Node
	admission   *admission
	connections *connections
	draining    atomic.Bool
	// streaming ends the requests that would otherwise never end.
	streaming  context.Context
	endStreams context.CancelFunc
}

// New returns the server of a host.
func New(h *host.Host, n *node.Node) *Server {
	s := &Server{node: n, connections: newConnections(n.Started.Limits)}
	s.admission = newAdmission(n.Started.Limits, s.connections.most)
	s.streaming, s.endStreams = context.WithCancel(context.Background()) //nolint:gosec // Serve calls it.

	tools := newMCP(h, n, callerOf)
	leaving := &departures{waiting: map[callID][]*exchange{}}
	tools.AddReceivingMiddleware(leaving.apply)
	transport := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{
		Stateless:           true,
		JSONResponse:        true,
		OnRequestSummary:    leaving.note,
		MaxRequestBodyBytes: maxBody,
	})
	mux := Pages()
	d, origins := door{n, identity.NewCache(n.Store)}, http.NewCrossOriginProtection()
	admit := func(next http.Handler) http.Handler { return origins.Handler(d.guard(s.admission.guard(next))) }
	mux.Handle("/mcp", admit(s.streams(s.behindProxy(leaving.watch(transport)))))
	calls := v1{h, n}
	for name, endpoint := range calls.endpoints() {
		mux.Handle("POST /v1/"+name, admit(calls.serve(endpoint)))
	}
	mux.HandleFunc(metadataPath, d.metadata)
	mux.HandleFunc(metadataPath+"/mcp", d.metadata)
	s.addProbes(mux)
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "metrics name the tools, so they have an address of their own; set metrics in toolgate.yaml, or give serve --metrics", http.StatusNotFound)
	})
	mux.HandleFunc("GET /.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		ring, err := n.Ring()
		if err != nil {
			refuse(w, "the keys cannot be read at the moment")
			return
		}
		w.Header().Set("Content-Type", "application/jwk-set+json")
		w.Header().Set("Cache-Control", "no-cache")
		_ = json.NewEncoder(w).Encode(ring.Public) // Only the client's leaving can fail it.
	})
	s.Handler = mux
	return s
}

func (s *Server) addProbes(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := s.unready(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
}

// unready says little, as anyone may ask. The log has the cause.
func (s *Server) unready() string {
	if s.draining.Load() {
		return "draining"
	}
	err := s.node.Ready()
	if _, behind := errors.AsType[*node.BehindError](err); behind {
		return "this node does not have the active version"
	} else if keys.Unavailable(err) {
		return "the signing key is unavailable"
	} else if err != nil {
		return "the store is unavailable"
	}
	return ""
}

// Pages serves what approval links lead to.
func Pages() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /approvals/{id}", approvalPage)
	return mux
}

// behindProxy lets the public name through the SDK's guard against DNS
// rebinding, which on a loopback listener accepts only loopback names.
func (s *Server) behindProxy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The workspace has checked it.
		if public, _ := url.Parse(s.node.Current().PublicURL()); r.Host == public.Host {
			r.Host = "localhost"
		}
		next.ServeHTTP(w, r)
	})
}

var approvalID = regexp.MustCompile(`^apr-[a-z0-9]+$`)

// approvalPage has no authority and tells nothing of the call: whoever has the link may be the agent.
func approvalPage(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	if !approvalID.MatchString(id) {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	//nolint:gosec // The id is letters and digits, and the page plain text.
	_, _ = fmt.Fprintf(w, `Approvals are answered in the workspace, with your own token in TOOLGATE_TOKEN.

    toolgate approvals list
    toolgate approvals accept %s
    toolgate approvals reject %[1]s
`, id)
}
