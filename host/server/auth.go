package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
)

const cannotCheck = "the host cannot reach its store at the moment, so nothing was done; try again later"

// authenticate lets agents' tokens through. While the store is failing, one that
// was valid before gets through with no caller, so that its model is told what is wrong.
func authenticate(n *node.Node, next http.Handler) http.Handler {
	tokens := identity.NewCache(n.Store)
	verify := func(_ context.Context, text string, _ *http.Request) (*auth.TokenInfo, error) {
		token, err := tokens.Authenticate(text)
		switch {
		case errors.Is(err, identity.ErrInvalid):
			return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
		case token == nil:
			return &auth.TokenInfo{Expiration: time.Now().Add(time.Minute)}, nil
		case token.Human:
			// An agent that held one could answer its own approvals.
			return nil, fmt.Errorf("%w: this is a person's token; give the agent one made with --agent", auth.ErrInvalidToken)
		}
		info := &auth.TokenInfo{UserID: token.ID, Expiration: token.Expires, Extra: map[string]any{}}
		if err == nil {
			info.Extra["caller"] = token.Caller
		}
		return info, nil
	}
	checked := auth.RequireBearerToken(verify, nil)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if auth.TokenInfoFromContext(r.Context()).UserID == "" {
			refuse(w, cannotCheck)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The SDK's refusal does not name the scheme.
		if r.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		checked.ServeHTTP(w, r)
	})
}

func callerOf(request mcp.Request) (caller api.Caller, checked bool) {
	caller, checked = request.GetExtra().TokenInfo.Extra["caller"].(api.Caller)
	return caller, checked
}
