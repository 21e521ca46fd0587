package secret

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

var validName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_.-]{0,63}$`)

// CheckName says why a secret cannot be stored under a name. It does not repeat one, which may be a value given by mistake.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return errors.New("a secret's name is a letter and up to 63 more letters, digits, _, . or -")
	}
	return nil
}

// Stored is the secrets in the database, each encrypted to an age identity.
type Stored struct {
	Store *ledger.Ledger
	Keys  *keys.Keys
	// KeyFile holds the identity if it exists, or if the operator wants it Apart.
	// Otherwise that is in the database, sealed under the root key. The first Set makes it.
	KeyFile string
	Apart   bool

	// opened maps a name to its last decryption, which takes longer than the rest of a call.
	opened sync.Map
}

type decryption struct {
	encrypted []byte
	value     string
}

// An Entry is all that can be seen of a stored secret.
type Entry struct {
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
}

// List returns the entries, by name.
func (s *Stored) List() (entries []Entry, err error) {
	err = s.Store.Query(func(scan store.Scan) error {
		var entry Entry
		var updated int64
		err := scan(&entry.Name, &updated)
		entry.Updated = time.UnixMilli(updated).UTC()
		entries = append(entries, entry)
		return err
	}, "SELECT name, updated FROM secrets ORDER BY name")
	return entries, err
}

// Set stores a value, less the space around it, and records that it did.
func (s *Stored) Set(name, value string) error {
	value, err := tidy(value)
	if err := errors.Join(CheckName(name), err); err != nil {
		return fmt.Errorf("the secret was not stored: %w", err)
	}
	// In the transaction, processes that start together agree on one key.
	return s.change("secret.set", name, func(tx *store.Tx) error {
		encrypted, err := s.encrypt(tx, value)
		if err != nil {
			return err
		}
		return tx.Do(`INSERT INTO secrets (name, updated, encrypted) VALUES ($1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET updated = $2, encrypted = $3`, name, tx.Now().UnixMilli(), encrypted)
	})
}

// Remove forgets a secret, and records that it did.
func (s *Stored) Remove(name string) error {
	return s.change("secret.remove", name, func(tx *store.Tx) error {
		removed, err := tx.Exec("DELETE FROM secrets WHERE name = $1", name)
		if err == nil && removed == 0 {
			return errors.New(`no secret of that name is stored; see "toolgate secret list"`)
		}
		return err
	})
}

func (s *Stored) change(action, name string, change func(*store.Tx) error) error {
	return s.Store.Record(&ledger.Record{Stage: ledger.Admin, Action: action, Secret: name}, change)
}

// encrypt refuses a key that does not open what is stored, so that one key always opens all of it.
func (s *Stored) encrypt(tx *store.Tx, value string) ([]byte, error) {
	var earlier []byte
	found, err := store.One(tx, []any{&earlier}, "SELECT encrypted FROM secrets LIMIT 1")
	if found {
		_, err = s.decrypt(tx, earlier)
	} else if _, missing := s.key(tx); err == nil && errors.Is(missing, fs.ErrNotExist) {
		err = s.createKey(tx)
	}
	if err != nil {
		return nil, err
	}
	identity, err := s.identity(tx)
	if err != nil {
		return nil, err
	}
	var recipient age.Recipient
	switch identity := identity.(type) {
	case *age.X25519Identity:
		recipient = identity.Recipient()
	case *age.HybridIdentity:
		recipient = identity.Recipient()
	}
	var encrypted bytes.Buffer
	w, err := age.Encrypt(&encrypted, recipient)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(w, value)
	err = errors.Join(err, w.Close())
	return encrypted.Bytes(), err
}

const keyName = "secrets"

func (s *Stored) createKey(tx *store.Tx) error {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return err
	}
	if s.Apart {
		return keys.Save(s.KeyFile, identity.String())
	}
	return s.Keys.Keep(tx, keyName, []byte(identity.String()))
}

func (s *Stored) key(r store.Reader) ([]byte, error) {
	text, err := config.ReadText("", s.KeyFile, maxBytes)
	if errors.Is(err, fs.ErrNotExist) && !s.Apart {
		if kept, err := s.Keys.Kept(r, keyName); kept != nil || err != nil {
			return kept, err
		}
	}
	return text, err
}

var spaceAroundLine = regexp.MustCompile(`(?m)^[ \t]+|[ \t]+$`)

func (s *Stored) identity(r store.Reader) (age.Identity, error) {
	text, err := s.key(r)
	if err != nil {
		return nil, fmt.Errorf("%w; restore that key, or remove the stored secrets and set them again", err)
	}
	identities, err := age.ParseIdentities(bytes.NewReader(spaceAroundLine.ReplaceAll(text, nil)))
	if err != nil || len(identities) != 1 {
		return nil, fmt.Errorf("%s must hold one age identity, as age-keygen writes it", s.KeyFile)
	}
	return identities[0], nil
}

func (s *Stored) decrypt(from store.Reader, encrypted []byte) (string, error) {
	identity, err := s.identity(from)
	if err != nil {
		return "", err
	}
	r, err := age.Decrypt(bytes.NewReader(encrypted), identity)
	if err != nil {
		return "", fmt.Errorf("the stored secrets have another key; restore the key that does open them to %s, or remove them and set them again", s.KeyFile)
	}
	value, err := io.ReadAll(r)
	return string(value), err
}

// Get reads the database each time, so that every process sees a change at once.
func (s *Stored) Get(name string) (string, error) {
	var encrypted []byte
	switch found, err := store.One(s.Store, []any{&encrypted}, "SELECT encrypted FROM secrets WHERE name = $1", name); {
	case err != nil:
		return "", err
	case !found:
		return "", fmt.Errorf(`it is not stored; run "toolgate secret set %s", or give it a source under secrets, as in {env: NAME}`, name)
	}
	cached, _ := s.opened.Load(name)
	if last, ok := cached.(decryption); ok && bytes.Equal(last.encrypted, encrypted) {
		return last.value, nil
	}
	value, err := s.decrypt(s.Store, encrypted)
	if err == nil {
		s.opened.Store(name, decryption{encrypted, value})
	}
	return value, err
}
