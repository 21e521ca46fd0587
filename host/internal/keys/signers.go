package keys

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwk"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Notice is how long a new key is published before it signs, so that every node and service can know it by then.
const Notice = 2 * time.Second

// A Signer is one key of capabilities.
type Signer struct {
	ID     string    `json:"id"`
	Begins time.Time `json:"signs_from"`
	// Expires is zero until the key is replaced.
	Expires time.Time `json:"verifies_until,omitzero"`

	sealed []byte
	issuer *capabilities.Issuer
}

// A Ring is the keys of capabilities at one moment, oldest first.
type Ring struct {
	Signers  []Signer
	Public   jwk.Set
	Verifier *capabilities.Verifier
}

// Issuer returns the latest key that has begun.
func (r *Ring) Issuer(now time.Time) *capabilities.Issuer {
	for _, s := range slices.Backward(r.Signers[1:]) {
		if !now.Before(s.Begins) {
			return s.issuer
		}
	}
	return r.Signers[0].issuer
}

// Ring reads the keys, and makes the first one. It returns known if that still has them.
func (k *Keys) Ring(s *store.Store, known *Ring) (*Ring, error) {
	signers, err := readSigners(s)
	if err == nil && len(signers) == 0 {
		if err = s.Write(k.addFirst); err == nil {
			signers, err = readSigners(s)
		}
	}
	if err != nil {
		return nil, err
	}
	if known != nil && slices.EqualFunc(signers, known.Signers, func(a, b Signer) bool { return bytes.Equal(a.sealed, b.sealed) }) {
		return known, nil
	}
	ring := &Ring{Signers: signers, Public: jwk.NewSet()}
	for i, signer := range signers {
		private, err := k.Unseal(signer.sealed, "signer "+signer.ID)
		if err == nil {
			signers[i].issuer, err = capabilities.NewIssuer(private)
		}
		if err != nil {
			return nil, &unavailableError{fmt.Errorf(`the signing key %s is damaged; run "toolgate keys rotate --revoke"`, signer.ID)}
		}
		public, _ := signers[i].issuer.Keys().Key(0)
		if err := ring.Public.AddKey(public); err != nil {
			return nil, err
		}
	}
	ring.Verifier, err = capabilities.NewVerifier(ring.Public)
	return ring, err
}

func readSigners(r store.Reader) (signers []Signer, err error) {
	err = r.Query(func(scan store.Scan) error {
		var s Signer
		var begins, expires int64
		err := scan(&s.ID, &begins, &expires, &s.sealed)
		if s.Begins = time.UnixMilli(begins).UTC(); expires != store.Never {
			s.Expires = time.UnixMilli(expires).UTC()
		}
		signers = append(signers, s)
		return err
	}, "SELECT id, begins, expires, sealed FROM signers WHERE expires > $1 ORDER BY expires, begins", r.Now().UnixMilli())
	return signers, err
}

func (k *Keys) addFirst(tx *store.Tx) error {
	signers, err := readSigners(tx)
	if err == nil && len(signers) == 0 {
		_, err = k.addSigner(tx, tx.Now())
	}
	return err
}

func (k *Keys) addSigner(tx *store.Tx, begins time.Time) (id string, _ error) {
	public, private, keyErr := ed25519.GenerateKey(nil)
	holder, err := capabilities.HolderOf(public)
	if err := errors.Join(keyErr, err); err != nil {
		return "", err
	}
	id = holder.Thumbprint
	return id, tx.Do("INSERT INTO signers (id, begins, expires, sealed) VALUES ($1, $2, $3, $4)", id, begins.UnixMilli(), store.Never, k.Seal(private, "signer "+id))
}

// Rotate adds a key, and returns its id when it signs. The others verify until
// their last capability has expired or, if they are revoked, no longer.
func (k *Keys) Rotate(l *ledger.Ledger, revoke bool) (string, error) {
	record := &ledger.Record{Stage: ledger.Admin, Action: "keys.rotate"}
	err := l.Record(record, func(tx *store.Tx) (err error) {
		begins := tx.Now().Add(Notice)
		record.Expires = begins.Add(capabilities.Lifetime + Notice).UTC()
		if revoke {
			record.Expires, record.Message = tx.Now().UTC(), "the earlier keys are revoked"
		}
		tx.Later("UPDATE signers SET expires = $1 WHERE expires > $1", record.Expires.UnixMilli())
		record.Target, err = k.addSigner(tx, begins)
		return err
	})
	if err == nil {
		time.Sleep(Notice)
	}
	return record.Target, err
}

// DropSigners has the next process make a new key.
func DropSigners(tx *store.Tx) error { return tx.Do("DELETE FROM signers") }

// Sweep forgets the keys that no longer verify.
func Sweep(tx *store.Tx) error { return tx.Expire("signers", tx.Now()) }
