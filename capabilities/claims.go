// Package capabilities issues and verifies Toolgate's capabilities. A capability
// is a signed statement that one holder may run one tool, with these arguments
// and this much authority, once.
package capabilities

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

const (
	// Type is the typ header of a capability, which no other token has.
	Type = "toolgate-capability+jwt"
	// Lifetime is how long the host's capabilities last.
	Lifetime = 2 * time.Minute
)

// A Binding is everything that a capability is tied to. The verifier works it
// out for itself, and each part must equal the capability's.
type Binding struct {
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	// User is who the call is made for.
	User  string `json:"sub"`
	Actor Actor  `json:"act"`
	Tool  string `json:"tool"`
	Scope string `json:"scope,omitempty"`
	// Resources are Cedar entity ids, such as Domain::"corp.example".
	Resources []string `json:"resources"`
	// Arguments, Module and Policy are digests.
	Arguments string `json:"arguments"`
	Module    string `json:"module"`
	Policy    string `json:"policy"`
	// Version names the grants and facts that go with Policy, if the issuer has such.
	Version string `json:"version,omitempty"`
	Holder  Holder `json:"cnf"`
}

// An Actor is the agent that acts for the user (RFC 8693).
type Actor struct {
	Agent string `json:"sub"`
}

// A Holder is the key of whoever may spend a capability (RFC 9449).
type Holder struct {
	Thumbprint string `json:"jkt"`
}

// Claims is the content of a capability.
type Claims struct {
	Binding
	ID string `json:"jti"`
	// NotBefore and Expires are in seconds since 1970.
	NotBefore int64 `json:"nbf"`
	Expires   int64 `json:"exp"`
	// Correlation ties the call's ledger records together.
	Correlation string `json:"correlation_id"`
	// Outcome is what policy decided, and Reasons the rules that restricted the call.
	Outcome string   `json:"outcome"`
	Reasons []Reason `json:"reasons,omitempty"`
	// Approvals are spent together with the capability.
	Approvals []string `json:"approvals,omitempty"`
	Grants    Grants   `json:"grants,omitzero"`
	// Token is the id of the caller's token, and IdempotencyKey a keyed digest.
	Token          string `json:"token_id,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Request is the RequestDigest of the one request that a service's capability is for.
	Request string `json:"request,omitempty"`
}

// A Reason is a policy rule's id and text.
type Reason struct {
	ID   string `json:"id"`
	Text string `json:"text,omitempty"`
}

// Digest returns the form that arguments, modules and policies have in a Binding.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// RequestDigest covers what a proof does not: a request's query, as it was sent, and its body.
func RequestDigest(query string, body []byte) string {
	return Digest(append([]byte(query+"\n"), body...))
}
