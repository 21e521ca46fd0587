package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
)

// verifiedFor is how long a token's signature is not checked again.
const verifiedFor = 10 * time.Second

var algorithms = []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA}

// A Provider says whom an OIDC provider's access token stands for.
type Provider struct {
	settings  *config.OIDC
	audiences []string
	client    *http.Client
	now       func() time.Time
	keys      capabilities.RemoteKeys
	verified  recent
	// failing is set while the keys cannot be had, so that the log says so once.
	failing atomic.Bool
}

// NewProvider asks nothing of the provider until a token needs it. audiences are for settings that name none.
func NewProvider(settings *config.OIDC, audiences []string, transport http.RoundTripper, now func() time.Time, log *slog.Logger) *Provider {
	if len(settings.Audience) > 0 {
		audiences = settings.Audience
	}
	p := &Provider{settings: settings, audiences: audiences, client: &http.Client{Transport: transport}, now: now}
	p.keys.Fetch = func(ctx context.Context) (jwk.Set, error) {
		set, err := p.discoverKeys(ctx)
		if was := p.failing.Swap(err != nil); err != nil && !was {
			log.Error("the identity provider's keys cannot be fetched", "error", err)
		} else if err == nil && was {
			log.Info("the identity provider's keys can be fetched again")
		}
		return set, err
	}
	return p
}

// Succeed keeps a reload from losing the keys while the provider is down. earlier may be nil.
func (p *Provider) Succeed(earlier *Provider) {
	if earlier != nil && earlier.settings.Issuer == p.settings.Issuer {
		p.keys.Succeed(&earlier.keys)
	}
}

// Check fails if the provider's keys cannot be fetched.
func (p *Provider) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := p.discoverKeys(ctx)
	return err
}

func (p *Provider) discoverKeys(ctx context.Context) (jwk.Set, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery under %s: %.500s", p.settings.Issuer, err.Error()) // It may quote a whole page.
	}
	var metadata struct {
		Keys string `json:"jwks_uri"`
	}
	if err := provider.Claims(&metadata); err != nil {
		return nil, err
	}
	return capabilities.FetchKeys(ctx, p.client, metadata.Keys)
}

// keySet implements oidc.KeySet. That package's own never drops a key, and fetches for every bad token.
type keySet struct{ jwk.Set }

func (k keySet) VerifySignature(_ context.Context, token string) ([]byte, error) {
	message, err := jws.Parse([]byte(token), jws.WithCompact())
	if err != nil {
		return nil, err
	}
	header := message.Signatures()[0].ProtectedHeaders()
	// Few providers write at+jwt (RFC 9068), but all name a token that is meant for something else.
	if typ, _ := header.Type(); !slices.Contains([]string{"", "jwt", "at+jwt"}, strings.TrimPrefix(strings.ToLower(typ), "application/")) {
		return nil, errNotForAccess
	}
	_, named := header.KeyID()
	payload, err := jws.Verify([]byte(token), jws.WithCompact(), jws.WithCritValidation(true),
		jws.WithKeySet(k.Set, jws.WithInferAlgorithmFromKey(true), jws.WithRequireKid(named)))
	if err != nil {
		return nil, errors.New("it is not by one of the provider's keys")
	}
	return payload, nil
}

// Authenticate returns the agent's token that text is. An error wraps
// capabilities.ErrKeysUnavailable, or says what is wrong with the token.
func (p *Provider) Authenticate(ctx context.Context, text string) (*Token, error) {
	return p.verified.get(text, verifiedFor, p.now(), func() (*Token, error) { return p.verify(ctx, text) })
}

func (p *Provider) verify(ctx context.Context, text string) (*Token, error) {
	keys, err := p.keys.For(ctx, text, p.now)
	if errors.Is(err, capabilities.ErrMalformed) {
		return nil, errors.New("it is neither a token of this host's nor a JWT; have the provider issue JWT access tokens")
	} else if err != nil {
		return nil, err
	}
	var first error
	for _, audience := range p.audiences {
		verifier := oidc.NewVerifier(p.settings.Issuer, keySet{keys}, &oidc.Config{ClientID: audience, SupportedSigningAlgs: algorithms, Now: p.now})
		verified, err := verifier.Verify(ctx, text)
		if err == nil {
			return p.tokenOf(verified)
		}
		if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
			return nil, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}
