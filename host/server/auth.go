package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/revoke"
)

const (
	cannotCheck  = "the host cannot reach its store at the moment, so nothing was done; try again later"
	providerDown = "the identity provider's keys are unavailable, so nothing was done; try again later"
	metadataPath = "/.well-known/oauth-protected-resource"
)

// A door lets agents' tokens through: the host's own, and those of its identity provider.
type door struct {
	node   *node.Node
	tokens *identity.Cache
}

// identify gives a token together with an error if the store is failing, and that token was valid before.
func (d door) identify(ctx context.Context, text string) (*identity.Token, error) {
	if strings.HasPrefix(text, identity.Prefix) {
		return d.tokens.Authenticate(text)
	}
	v, _ := d.node.Enter() // A call finds out for itself that the node is behind.
	defer v.Leave()
	if v.Provider == nil {
		return nil, identity.ErrInvalid
	}
	token, err := v.Provider.Authenticate(ctx, text)
	if err == nil && errors.As(v.Revoked(revoke.Subject{Kind: revoke.Token, Name: token.ID}), new(*revoke.Revocation)) {
		return nil, identity.ErrInvalid
	} else if err != nil && !errors.Is(err, capabilities.ErrKeysUnavailable) {
		return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
	}
	return token, err
}

// verify lets a token that cannot be checked now through with no caller, so that its model is told what is wrong.
func (d door) verify(ctx context.Context, text string, _ *http.Request) (*auth.TokenInfo, error) {
	token, err := d.identify(ctx, text)
	info := &auth.TokenInfo{Expiration: time.Now().Add(time.Minute), Extra: map[string]any{}}
	switch {
	case errors.Is(err, auth.ErrInvalidToken):
		return nil, err
	case errors.Is(err, identity.ErrInvalid):
		return nil, fmt.Errorf("%w: %w", auth.ErrInvalidToken, err)
	case errors.Is(err, capabilities.ErrKeysUnavailable):
		info.Extra["refusal"] = providerDown
	case token == nil:
		info.Extra["refusal"] = cannotCheck
	case token.Human:
		// An agent that held one could answer its own approvals.
		return nil, fmt.Errorf("%w: this is a person's token; give the agent one made with --agent", auth.ErrInvalidToken)
	default:
		// A provider's client can have any number of tokens, and they share one quota.
		if info.UserID = token.ID; !strings.HasPrefix(text, identity.Prefix) {
			info.UserID = token.User + "\n" + token.Agent
		}
		if err == nil {
			info.Extra["caller"] = token.Caller
		}
	}
	return info, nil
}

func (d door) guard(next http.Handler) http.Handler {
	checked := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if why, refused := auth.TokenInfoFromContext(r.Context()).Extra["refusal"].(string); refused {
			refuse(w, why)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var options auth.RequireBearerTokenOptions
		if v := d.node.Current(); v.Provider != nil {
			if options.ResourceMetadataURL = v.PublicURL() + metadataPath; r.URL.Path == "/mcp" {
				options.ResourceMetadataURL += "/mcp"
			}
		} else if r.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", "Bearer") // The SDK's refusal does not name the scheme.
		}
		auth.RequireBearerToken(d.verify, &options)(checked).ServeHTTP(w, r)
	})
}

// metadata tells a client where to get a token (RFC 9728).
func (d door) metadata(w http.ResponseWriter, r *http.Request) {
	v := d.node.Current()
	if v.Provider == nil {
		http.NotFound(w, r)
		return
	}
	auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource:               v.PublicURL() + strings.TrimPrefix(r.URL.Path, metadataPath),
		AuthorizationServers:   []string{v.Workspace.Settings.OIDC.Issuer},
		ScopesSupported:        v.Workspace.Settings.OIDC.Scopes,
		BearerMethodsSupported: []string{"header"},
		ResourceName:           "Toolgate",
	}).ServeHTTP(w, r)
}

func callerIn(token *auth.TokenInfo) (caller api.Caller, checked bool) {
	caller, checked = token.Extra["caller"].(api.Caller)
	return caller, checked
}

func callerOf(request mcp.Request) (caller api.Caller, checked bool) {
	return callerIn(request.GetExtra().TokenInfo)
}

// unchecked is the result for a caller whose token could not be checked.
func unchecked(n *node.Node) api.Result {
	refusal := api.Result{Status: api.Blocked, Code: api.HostUnavailable, Message: cannotCheck, CorrelationID: ledger.NewID()}
	n.Log.Info("a call was stopped", "code", refusal.Code, "why", "its token could not be checked", "correlation_id", refusal.CorrelationID)
	return refusal
}
