// Package keys holds the workspace's root key, and what is derived from it.
package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const size = 32

// Keys are one workspace's keys, each with a single purpose.
type Keys struct {
	// Signing signs capabilities.
	Signing ed25519.PrivateKey
	digest  []byte
	sealer  cipher.AEAD
}

// Create writes a new root key, unless there is one. Processes that may do so
// at the same moment must hold a lock around the call.
func Create(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	root := make([]byte, size)
	_, _ = rand.Read(root)
	return Save(path, hex.EncodeToString(root))
}

// Save writes a key as a line of text, whole and durably, for the host's account alone.
func Save(path, key string) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, key)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Open reads the root key.
func Open(path string) (*Keys, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; restore the key from a backup, as the database needs it", err)
	}
	root, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(root) != size {
		return nil, fmt.Errorf("%s is damaged; restore it from a backup", path)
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
