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
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

const size = 32

// Keys are one workspace's keys, each with a single purpose.
type Keys struct {
	checkpoints     ed25519.PrivateKey
	digest, marking []byte
	sealer          cipher.AEAD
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
	derived, err := hkdf.Key(sha256.New, root, nil, "toolgate: signing, digest, sealing", 5*size)
	if err != nil {
		return nil, err
	}
	part := slices.Collect(slices.Chunk(derived, size))
	block, err := aes.NewCipher(part[2])
	if err != nil {
		return nil, err
	}
	// Stored data fixes each key's place. The first is unused.
	k := &Keys{digest: part[1], marking: part[3], checkpoints: ed25519.NewKeyFromSeed(part[4])}
	k.sealer, err = cipher.NewGCMWithRandomNonce(block)
	return k, err
}

// Ledger returns the ledger of a store that has this root key.
func (k *Keys) Ledger(s *store.Store) (*ledger.Ledger, error) {
	return ledger.New(s, k.marking, k.checkpoints)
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
