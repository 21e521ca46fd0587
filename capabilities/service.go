package capabilities

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// A Service accepts the requests that a Toolgate host makes under a grant with
// capability: true. It must not be copied after its first use.
type Service struct {
	// Issuer is the host's public_url, and Audience this service's scheme, host and any port, as in the grant.
	Issuer, Audience string
	// Keys are the host's, as from KeysAt(client, Issuer+"/.well-known/jwks.json").
	Keys *RemoteKeys
	// Spend uses up the claims' ID, or returns ErrReplayed. The default remembers within this
	// process, so a service with several, or one that a replay after a restart would harm, needs its own.
	Spend func(*Claims, time.Time) error
	// MaxBody is 8 MiB, and Now time.Now, unless they are set.
	MaxBody int64
	Now     func() time.Time

	spent Spent
}

type claimsKey struct{}

// FromContext returns the claims of the request that Protect let through.
func FromContext(ctx context.Context) *Claims {
	claims, _ := ctx.Value(claimsKey{}).(*Claims)
	return claims
}

// Protect lets each capability through once, with the very request that it was made for.
// Put it outside any handler that changes the URL.
func (s *Service) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, cmp.Or(s.MaxBody, 8<<20))
		claims, err := s.check(r)
		_, tooLarge := errors.AsType[*http.MaxBytesError](err)
		switch refusal, refused := errors.AsType[*Error](err); {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), claimsKey{}, claims)))
		case refused:
			w.Header().Set("WWW-Authenticate", Challenge(err))
			http.Error(w, refusal.Code+": "+err.Error(), http.StatusUnauthorized)
		case tooLarge:
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		default:
			http.Error(w, "the capability cannot be checked at the moment", http.StatusServiceUnavailable)
		}
	})
}

// Challenge is the WWW-Authenticate header that goes with a failed check.
func Challenge(err error) string {
	cause := "invalid_token"
	if errors.Is(err, ErrProof) {
		cause = "invalid_dpop_proof"
	}
	return fmt.Sprintf("DPoP error=%q, algs=%q", cause, strings.Join(ProofAlgorithms, " "))
}

func (s *Service) check(r *http.Request) (*Claims, error) {
	now, spend := s.Now, s.Spend
	if now == nil {
		now = time.Now
	}
	if spend == nil {
		spend = s.spent.Spend
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, ProofHeader) {
		return nil, ErrMalformed
	}
	claims, err := s.open(r.Context(), token, now)
	if err != nil {
		return nil, err
	}
	if holder, err := CheckProof(r.Header, r.Method, claims.Audience+r.URL.EscapedPath(), token, now()); err != nil {
		return nil, err
	} else if holder != claims.Holder {
		return nil, ErrHolder
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	if r.Body = io.NopCloser(bytes.NewReader(body)); claims.Request != RequestDigest(r.URL.RawQuery, body) {
		return nil, ErrRequest
	}
	return claims, spend(claims, now())
}

func (s *Service) open(ctx context.Context, token string, now func() time.Time) (*Claims, error) {
	keys, err := s.Keys.For(ctx, token, now)
	if err != nil {
		return nil, err
	}
	verifier, err := NewVerifier(keys)
	if err != nil {
		return nil, err
	}
	switch claims, err := verifier.open(token); {
	case err != nil:
		return nil, err
	case claims.Issuer != strings.TrimRight(s.Issuer, "/"):
		return nil, ErrIssuer
	case s.Audience == "" || plainURL(s.Audience) != claims.Audience+"/":
		return nil, ErrAudience
	default:
		return claims, claims.ValidAt(now())
	}
}
