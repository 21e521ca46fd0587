package keys

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// proof is the name of an empty value, which only the right root key unseals.
const proof = "root"

// Open reads the root key, which the store never has, and checks that it is the
// store's. A new store takes the key that is at path, or has one made there.
func Open(s *store.Store, path string) (k *Keys, err error) {
	sealed, err := kept(s, proof)
	if err == nil && sealed == nil {
		// In the transaction, processes that start together agree on one key.
		err = s.Write(func(tx *store.Tx) error {
			sealed, err = claim(tx, path)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if k, err = Read(path); err == nil {
		_, err = k.Unseal(sealed, "key "+proof)
		err = foreign(path, err != nil)
	}
	if err != nil {
		return nil, unavailable(path, err)
	}
	return k, nil
}

// Check fails if the key is no longer at path. Taking it away stops a running host.
func (k *Keys) Check(path string) error {
	now, err := Read(path)
	if err == nil {
		err = foreign(path, !bytes.Equal(now.digest, k.digest))
	}
	return unavailable(path, err)
}

type unavailableError struct{ error }

// Unavailable reports whether an error is that of a key that cannot be had.
func Unavailable(err error) bool {
	_, is := errors.AsType[*unavailableError](err)
	return is
}

const remedy = "put the key that the store was made with there, from another node or a backup, or name it in TOOLGATE_ROOT_KEY_FILE"

func foreign(path string, is bool) error {
	if is {
		return fmt.Errorf("%s is not this store's root key; %s", path, remedy)
	}
	return nil
}

func unavailable(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%s is missing; %s", path, remedy)
	}
	return &unavailableError{err}
}

// claim returns the store's proof, or nil if a store in use has neither that nor its key.
func claim(tx *store.Tx, path string) ([]byte, error) {
	if sealed, err := kept(tx, proof); err != nil || sealed != nil {
		return sealed, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		// A new key would make its held writes unrecognisable.
		if records, err := ledger.LastSeq(tx); err != nil || records > 0 {
			return nil, err
		}
		root := make([]byte, size)
		_, _ = rand.Read(root)
		if err := Save(path, hex.EncodeToString(root)); err != nil {
			return nil, fmt.Errorf("make the root key %s: %w", path, err)
		}
	}
	k, err := Read(path)
	if err == nil {
		err = k.Keep(tx, proof, nil)
	}
	if err != nil {
		return nil, err
	}
	return kept(tx, proof)
}

func kept(r store.Reader, name string) (sealed []byte, err error) {
	_, err = store.One(r, []any{&sealed}, "SELECT sealed FROM keys WHERE name = $1", name)
	return sealed, err
}

// Keep stores another key, sealed, for every node.
func (k *Keys) Keep(tx *store.Tx, name string, key []byte) error {
	return tx.Do("INSERT INTO keys (name, sealed) VALUES ($1, $2)", name, k.Seal(key, "key "+name))
}

// Kept returns what Keep stored, or nil.
func (k *Keys) Kept(r store.Reader, name string) ([]byte, error) {
	sealed, err := kept(r, name)
	if err != nil || sealed == nil {
		return nil, err
	}
	return k.Unseal(sealed, "key "+name)
}
