package capabilities

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
)

const (
	// ProofHeader is the request header that has a proof (RFC 9449).
	ProofHeader = "DPoP"
	// Skew is how far a proof's time may be from the verifier's.
	Skew = time.Minute

	proofType    = "dpop+jwt"
	maxProofSize = 8 << 10
)

// ProofAlgorithms are those that a proof may be signed with.
var ProofAlgorithms = []string{"EdDSA", "Ed25519", "ES256", "ES384", "PS256", "RS256"}

type proofClaims struct {
	ID     string  `json:"jti"`
	Method string  `json:"htm"`
	URL    string  `json:"htu"`
	Issued float64 `json:"iat"`
	Hash   string  `json:"ath,omitempty"`
}

// A Prover shows that it has a holder's key.
type Prover struct {
	Holder Holder
	key    ed25519.PrivateKey
	header []byte
}

// NewProver returns the Prover of a key.
func NewProver(key ed25519.PrivateKey) (*Prover, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("the holder's key is not an Ed25519 private key")
	}
	public, thumbprint, err := identify(key.Public())
	if err != nil {
		return nil, err
	}
	header, err := json.Marshal(map[string]any{"typ": proofType, "alg": "EdDSA", "jwk": public})
	return &Prover{Holder{thumbprint}, key, header}, err
}

// Prove returns the proof for one request. capability is the one that it spends, or "" if it asks for one.
func (p *Prover) Prove(method, target, capability string, now time.Time) (string, error) {
	return sign(p.key, p.header, proofClaims{rand.Text(), method, plainURL(target), float64(now.Unix()), hashOf(capability)})
}

func hashOf(capability string) string {
	if capability == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(capability))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// plainURL is a URL as proofs compare it, or "".
func plainURL(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return ""
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return u.Scheme + "://" + host + "/" + strings.TrimPrefix(u.EscapedPath(), "/")
}

// CheckProof returns the holder that a request's proof shows. target is the URL by which clients know the
// endpoint, and capability is as for Prove. An error wraps ErrProof. A proof is not spent, since its capability is.
func CheckProof(header http.Header, method, target, capability string, now time.Time) (Holder, error) {
	holder, claims, err := openProof(header.Values(ProofHeader))
	switch {
	case err != nil:
	case claims.ID == "":
		err = errors.New("it has no jti")
	case claims.Method != method || plainURL(claims.URL) != plainURL(target) || claims.URL == "":
		err = fmt.Errorf("its htm and htu must be %s and %s", method, plainURL(target))
	case math.Abs(claims.Issued-float64(now.Unix())) > Skew.Seconds():
		err = errors.New("its iat is more than a minute from now")
	case capability != "" && claims.Hash != hashOf(capability):
		err = errors.New("its ath must be the hash of the capability")
	}
	if err != nil {
		return Holder{}, fmt.Errorf("%w: %w", ErrProof, err)
	}
	return holder, nil
}

func openProof(proofs []string) (holder Holder, claims proofClaims, _ error) {
	if len(proofs) != 1 || len(proofs[0]) > maxProofSize {
		return holder, claims, errors.New("send one DPoP header, of up to 8 KiB")
	}
	var key jwk.Key
	var keyOf jws.KeyProviderFunc = func(_ context.Context, sink jws.KeySink, signature *jws.Signature, _ *jws.Message) error {
		header := signature.ProtectedHeaders()
		typ, _ := header.Type()
		algorithm, _ := header.Algorithm()
		if key, _ = header.JWK(); key == nil || typ != proofType || header.Has(jws.CriticalKey) || !slices.Contains(ProofAlgorithms, algorithm.String()) {
			return ErrProof
		}
		if private, err := jwk.IsPrivateKey(key); private || err != nil {
			return ErrProof
		}
		sink.Key(algorithm, key)
		return nil
	}
	payload, err := jws.Verify([]byte(proofs[0]), jws.WithCompact(), jws.WithKeyProvider(keyOf))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return holder, claims, errors.New("it must be a JWT with the typ dpop+jwt, signed by the public key in its jwk header, with one of " + strings.Join(ProofAlgorithms, ", "))
	}
	sum, err := key.Thumbprint(crypto.SHA256)
	return Holder{base64.RawURLEncoding.EncodeToString(sum)}, claims, err
}
