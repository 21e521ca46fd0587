package capabilities

import (
	"crypto"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lestrrat-go/jwx/v4/jwa"
	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws/jwsbb"
)

func headerFor(keyID string) []byte {
	return fmt.Appendf(nil, `{"alg":"EdDSA","kid":%q,"typ":%q}`, keyID, Type)
}

// An Issuer signs capabilities with one key.
type Issuer struct {
	key    ed25519.PrivateKey
	header []byte
	keys   jwk.Set
}

// NewIssuer returns an Issuer whose key id is the key's thumbprint.
func NewIssuer(key ed25519.PrivateKey) (*Issuer, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("the signing key is not an Ed25519 private key")
	}
	public, id, err := identify(key.Public())
	if err != nil {
		return nil, err
	}
	i := &Issuer{key: key, header: headerFor(id), keys: jwk.NewSet()}
	return i, errors.Join(
		public.Set(jwk.KeyIDKey, id),
		public.Set(jwk.AlgorithmKey, jwa.EdDSA()),
		public.Set(jwk.KeyUsageKey, jwk.ForSignature),
		i.keys.AddKey(public))
}

// Keys returns the JWKS that verifies this issuer's capabilities.
func (i *Issuer) Keys() jwk.Set { return i.keys }

// Issue returns the claims as a compact JWS.
func (i *Issuer) Issue(claims *Claims) (string, error) { return sign(i.key, i.header, claims) }

func sign(key ed25519.PrivateKey, header []byte, claims any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", fmt.Errorf("encode the claims: %w", err)
	}
	signed := jwsbb.SignBuffer(nil, header, payload, base64.RawURLEncoding, true)
	signature, err := jwsbb.SignEdDSA(key, signed)
	if err != nil {
		return "", fmt.Errorf("sign the claims: %w", err)
	}
	// jwsbb.AppendSignature drops what it appends to when that lacks room.
	return string(signed) + "." + base64.RawURLEncoding.EncodeToString(signature), nil
}

// HolderOf returns the Holder that stands for a public key: its RFC 7638 thumbprint.
func HolderOf(key crypto.PublicKey) (Holder, error) {
	_, thumbprint, err := identify(key)
	return Holder{thumbprint}, err
}

func identify(public crypto.PublicKey) (key jwk.Key, thumbprint string, err error) {
	if key, err = jwk.Import[jwk.Key](public); err != nil {
		return nil, "", err
	}
	sum, err := key.Thumbprint(crypto.SHA256)
	return key, base64.RawURLEncoding.EncodeToString(sum), err
}
