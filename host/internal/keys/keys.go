// Package keys holds the workspace's root key, and what is derived from it.
package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/toolgate/toolgate/host/internal/config"
)

const size = 32

// Keys are one workspace's keys, each with a single purpose.
type Keys struct {
	// Signing signs capabilities.
	Signing ed25519.PrivateKey
	digest  []byte
	sealer  cipher.AEAD
}

// Save writes a key as a line of text, whole and durably, for the host's account alone.
func Save(path, key string) error { return atomic.WriteFile(path, strings.NewReader(key+"\n")) }

// Read reads the root key.
func Read(path string) (*Keys, error) {
	text, err := config.ReadText("", path, 1<<10)
	if err != nil {
		return nil, err
	}
	root, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(root) != size {
		return nil, fmt.Errorf("%s is not a root key, which is %d hexadecimal digits; restore it from a backup", path, 2*size)
	}
	derived, err := hkdf.Key(sha256.New, root, nil, "toolgate: signing, digest, sealing", 3*size)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[2*size:])
	if err != nil {
		return nil, err
	}
	k := &Keys{Signing: ed25519.NewKeyFromSeed(derived[:size]), digest: derived[size : 2*size]}
	k.sealer, err = cipher.NewGCMWithRandomNonce(block)
	return k, err
}

// Digest returns a keyed digest: it shows which values are equal, and is no help in guessing one.
func (k *Keys) Digest(value []byte) string {
	mac := hmac.New(sha256.New, k.digest)
	mac.Write(value)
	return "hmac:" + hex.EncodeToString(mac.Sum(nil))
}

// Seal encrypts a value that belongs to owner.
func (k *Keys) Seal(value []byte, owner string) []byte {
	return k.sealer.Seal(nil, nil, value, []byte(owner)) //nolint:gosec // The cipher draws the nonce itself.
}

// Unseal undoes Seal.
func (k *Keys) Unseal(sealed []byte, owner string) ([]byte, error) {
	return k.sealer.Open(nil, nil, sealed, []byte(owner))
}
