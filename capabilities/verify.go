package capabilities

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwa"
	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
)

// MaxSize is the length of the longest capability that Verify reads.
const MaxSize = 8 << 20

// An Error is a failed check. Compare with errors.Is.
type Error struct {
	// Code is the result code, such as capability.expired.
	Code    string
	message string
}

func (e *Error) Error() string { return "the capability " + e.message }

// The checks that a capability can fail.
var (
	ErrMalformed   = &Error{"capability.malformed", "is not a capability"}
	ErrSignature   = &Error{"capability.signature", "is not signed as one, by a known key"}
	ErrExpired     = &Error{"capability.expired", "has expired"}
	ErrNotYetValid = &Error{"capability.not_yet_valid", "is not valid yet"}
	ErrReplayed    = &Error{"capability.replayed", "has been spent"}
	ErrIssuer      = &Error{"capability.issuer", "is from another issuer"}
	ErrAudience    = &Error{"capability.audience", "is for another audience"}
	ErrSubject     = &Error{"capability.subject", "is for another user"}
	ErrAgent       = &Error{"capability.agent", "is for another agent"}
	ErrTool        = &Error{"capability.tool", "is for another tool"}
	ErrScope       = &Error{"capability.scope", "is for another scope"}
	ErrResource    = &Error{"capability.resource", "is for other resources"}
	ErrArguments   = &Error{"capability.arguments", "is for other arguments"}
	ErrModule      = &Error{"capability.module", "is for another module"}
	ErrPolicy      = &Error{"capability.policy", "was issued under other policies"}
	ErrHolder      = &Error{"capability.holder", "is for another holder"}
	ErrProof       = &Error{"capability.proof", "needs a valid DPoP proof"}
	ErrRequest     = &Error{"capability.request", "is for another request"}
)

// A Verifier checks capabilities against a set of keys.
type Verifier struct {
	// keys is by encoded header. A capability has one exact header for each key,
	// so no other alg or typ, and no crit, gets as far as the signature.
	keys map[string]ed25519.PublicKey
}

// NewVerifier returns a Verifier for the Ed25519 keys of a JWKS.
func NewVerifier(set jwk.Set) (*Verifier, error) {
	v := &Verifier{keys: map[string]ed25519.PublicKey{}}
	for i := range set.Len() {
		key, _ := set.Key(i)
		public, err := jwk.Export[ed25519.PublicKey](key)
		if id, ok := key.KeyID(); ok && err == nil {
			v.keys[base64.RawURLEncoding.EncodeToString(headerFor(id))] = public
		}
	}
	if len(v.keys) == 0 {
		return nil, errors.New("the key set has no Ed25519 public key with a kid")
	}
	return v, nil
}

// Verify checks the signature, the time and every binding, and spends nothing.
// want.Holder must be a key that the presenter is known to have. Before acting
// on the claims, spend their ID, as with Spent: never a hash of the token, since
// one capability can be written in several ways.
func (v *Verifier) Verify(token string, want Binding, now time.Time) (*Claims, error) {
	claims, err := v.open(token)
	if err != nil {
		return nil, err
	}
	for _, check := range []struct {
		holds bool
		err   *Error
	}{
		{claims.Issuer == want.Issuer, ErrIssuer},
		{claims.Audience == want.Audience, ErrAudience},
		{claims.Holder == want.Holder, ErrHolder},
		{claims.User == want.User, ErrSubject},
		{claims.Actor == want.Actor, ErrAgent},
		{claims.Tool == want.Tool, ErrTool},
		{claims.Scope == want.Scope, ErrScope},
		{slices.Equal(claims.Resources, want.Resources), ErrResource},
		{claims.Arguments == want.Arguments, ErrArguments},
		{claims.Module == want.Module, ErrModule},
		{claims.Policy == want.Policy && claims.Version == want.Version, ErrPolicy},
	} {
		if !check.holds {
			return nil, check.err
		}
	}
	if err := claims.ValidAt(now); err != nil {
		return nil, err
	}
	return claims, nil
}

// ValidAt checks the claims' times alone.
func (c *Claims) ValidAt(now time.Time) error {
	switch seconds := now.Unix(); {
	case seconds < c.NotBefore:
		return ErrNotYetValid
	case seconds >= c.Expires:
		return ErrExpired
	}
	return nil
}

func (v *Verifier) open(token string) (*Claims, error) {
	encoded, _, _ := strings.Cut(token, ".")
	if len(token) > MaxSize || strings.Count(token, ".") != 2 {
		return nil, ErrMalformed
	}
	key, ok := v.keys[encoded]
	if !ok {
		return nil, ErrSignature
	}
	payload, err := jws.VerifyCompactFast(key, []byte(token), jwa.EdDSA())
	if err != nil {
		return nil, ErrSignature
	}
	claims := &Claims{}
	if json.Unmarshal(payload, claims) != nil || claims.ID == "" || claims.Expires == 0 || claims.Holder.Thumbprint == "" {
		return nil, ErrMalformed
	}
	return claims, nil
}
