package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// maxBody leaves room around the largest input, so that the host's own limit is the one that speaks.
const maxBody = registry.MaxInputBytes + 1<<20

// HTTP serves until ctx ends, and then lets the calls in progress finish.
func HTTP(ctx context.Context, handler http.Handler, log *slog.Logger, listener net.Listener) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	const patience = 30 * time.Second
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return errors.Join(server.Shutdown(draining), server.Close())
}

// Handler serves MCP to the bearers of agent tokens, and the public pages to anyone.
func Handler(h *host.Host, n *node.Node) http.Handler {
	server := newMCP(h, n.Log, func(request mcp.Request) api.Caller {
		caller, _ := request.GetExtra().TokenInfo.Extra["caller"].(api.Caller)
		return caller
	})
	leaving := &departures{waiting: map[callID][]*exchange{}}
	server.AddReceivingMiddleware(leaving.apply)
	transport := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless:           true,
		JSONResponse:        true,
		OnRequestSummary:    leaving.note,
		MaxRequestBodyBytes: maxBody,
	})
	mux := Pages()
	mux.Handle("/mcp", http.NewCrossOriginProtection().Handler(challenging(
		auth.RequireBearerToken(verifier(n), nil)(behindProxy(n.Workspace.Settings.PublicURL, leaving.watch(transport))))))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /.well-known/jwks.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/jwk-set+json")
		_ = json.NewEncoder(w).Encode(n.Issuer.Keys()) // Only the client's leaving can fail it.
	})
	return mux
}

// Pages serves what approval links lead to.
func Pages() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /approvals/{id}", approvalPage)
	return mux
}

// challenging names the scheme to a client with no token, which the SDK's refusal does not.
func challenging(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		next.ServeHTTP(w, r)
	})
}

func verifier(n *node.Node) auth.TokenVerifier {
	tokens := identity.NewCache(n.Store)
	return func(_ context.Context, text string, _ *http.Request) (*auth.TokenInfo, error) {
		token, err := tokens.Authenticate(text)
		switch {
		case errors.Is(err, identity.ErrInvalid):
			return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
		case err != nil:
			n.Log.Warn("a token could not be checked", "error", err)
			return nil, errors.New("the host cannot check tokens at the moment")
		case token.Human:
			// An agent that held one could answer its own approvals.
			return nil, fmt.Errorf("%w: this is a person's token; give the agent one made with --agent", auth.ErrInvalidToken)
		}
		return &auth.TokenInfo{UserID: token.ID, Expiration: token.Expires, Extra: map[string]any{"caller": token.Caller}}, nil
	}
}

// behindProxy lets the public name through the SDK's guard against DNS
// rebinding, which on a loopback listener accepts only loopback names.
func behindProxy(publicURL string, next http.Handler) http.Handler {
	public, _ := url.Parse(publicURL) // The workspace has checked it.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host == public.Host {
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
