// Package identity issues bearer tokens and says whom one stands for. Only
// digests of tokens are stored.
package identity

import (
	"cmp"
	"crypto/rand"
	"database/sql"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/store"
)

// DefaultLifetime is how long a token lasts unless its creator says otherwise.
const DefaultLifetime = 90 * 24 * time.Hour

// ErrInvalid is all that the bearer of a bad token is told.
var ErrInvalid = errors.New("the token is unknown, expired or revoked")

// A Token is what is known about a bearer token. An agent's can call tools, and
// a human's can answer approvals; neither can do the other's part.
type Token struct {
	ID string `json:"id"`
	api.Caller
	Human   bool      `json:"human"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// Check refuses a caller whose names could not be told apart in a record or a prompt.
func Check(caller api.Caller) error {
	const most = 256
	if max(len(caller.Scopes), len(caller.Groups)) > most {
		return fmt.Errorf("a caller has at most %d scopes, and as many groups", most)
	}
	err := cmp.Or(CheckName("user", caller.User), CheckName("agent", cmp.Or(caller.Agent, "-")),
		CheckName("tenant", cmp.Or(caller.Tenant, "-")), CheckName("token's id", cmp.Or(caller.Token, "-")))
	for _, scope := range caller.Scopes {
		err = cmp.Or(err, CheckName("scope", scope))
	}
	for _, group := range caller.Groups {
		err = cmp.Or(err, CheckName("group", group))
	}
	return err
}

// CheckName is Check for one name.
func CheckName(what, name string) error {
	const longest = 256
	unprintable := !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
	if unprintable || len(name) > longest || name != strings.TrimSpace(name) || name == "" {
		return fmt.Errorf("the %s must be 1 to %d bytes of printable text, with no space around it", what, longest)
	}
	return nil
}

// Prefix starts each of the host's own tokens, and IDPrefix its id.
const (
	Prefix   = "tg_"
	IDPrefix = "tok-"
)

// Create stores a new token and returns its text, which cannot be read back.
func Create(s *ledger.Ledger, caller api.Caller, human bool, lifetime time.Duration) (string, *Token, error) {
	if err := Check(caller); err != nil {
		return "", nil, err
	}
	if lifetime <= 0 {
		return "", nil, errors.New("a token's lifetime must be more than zero")
	}
	now := s.Now().UTC().Truncate(time.Second)
	t := &Token{ID: IDPrefix + strings.ToLower(rand.Text()[:12]), Caller: caller, Human: human, Created: now, Expires: now.Add(lifetime)}
	encoded, err := json.Marshal(t)
	if err != nil {
		return "", nil, err
	}
	text := Prefix + rand.Text() + rand.Text()
	journal := ledger.NewJournal(s)
	journal.With(func(tx *store.Tx) error {
		return tx.Do("INSERT INTO tokens (digest, id, token) VALUES ($1, $2, $3)", capabilities.Digest([]byte(text)), t.ID, string(encoded))
	})
	if err := journal.Commit(t.record("token.create")); err != nil {
		return "", nil, err
	}
	return text, t, nil
}

func (t *Token) record(action string) ledger.Record {
	return ledger.Record{Stage: ledger.Admin, Action: action, Token: t.ID, User: t.User, Agent: t.Agent, Scopes: t.Scopes, Expires: t.Expires}
}

// Authenticate returns the token that text is, or ErrInvalid.
func Authenticate(r store.Reader, text string) (*Token, error) {
	tokens, err := query(r, "WHERE digest = $1", capabilities.Digest([]byte(text)))
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 || !tokens[0].Revoked.IsZero() || !r.Now().Before(tokens[0].Expires) {
		return nil, ErrInvalid
	}
	return tokens[0], nil
}

// List returns every token, oldest first.
func List(r store.Reader) ([]*Token, error) {
	tokens, err := query(r, "ORDER BY id")
	slices.SortStableFunc(tokens, func(a, b *Token) int { return a.Created.Compare(b.Created) })
	return tokens, err
}

// Revoke ends a token, given its id or its text. When it returns, no process accepts the token.
func Revoke(s *ledger.Ledger, which, reason string) (revoked *Token, err error) {
	journal := ledger.NewJournal(s)
	journal.With(func(tx *store.Tx) error {
		tokens, err := query(tx, "WHERE id = $1 OR digest = $2", which, capabilities.Digest([]byte(which)))
		if err != nil || len(tokens) == 0 {
			return cmp.Or(err, errors.New(`there is no such token; "toolgate token list" shows their ids`))
		}
		if revoked = tokens[0]; !revoked.Revoked.IsZero() {
			return nil
		}
		revoked.Revoked = tx.Now().UTC()
		record := revoked.record("token.revoke")
		record.Message = reason
		journal.Add(record)
		tx.Later("UPDATE tokens SET revoked = $1 WHERE id = $2", tx.Now().UnixMilli(), revoked.ID)
		// This is for its calls in progress, and the capabilities that it was given.
		return revoke.Add(tx, revoke.Subject{Kind: revoke.Token, Name: revoked.ID}, tx.Now().Add(revoke.InProgress))
	})
	if err := journal.Commit(); err != nil {
		return nil, err
	}
	time.Sleep(max(lease, revoke.Lease))
	return revoked, nil
}

// RevokeAll ends every token, and returns how many there were.
func RevokeAll(tx *store.Tx) (int64, error) {
	return tx.Exec("UPDATE tokens SET revoked = $1 WHERE revoked IS NULL", tx.Now().UnixMilli())
}

func query(r store.Reader, clause string, args ...any) (tokens []*Token, err error) {
	err = r.Query(func(scan store.Scan) error {
		var encoded []byte
		var revoked sql.NullInt64
		if err := scan(&encoded, &revoked); err != nil {
			return err
		}
		t := &Token{}
		tokens = append(tokens, t)
		err := json.Unmarshal(encoded, t)
		if t.Token = t.ID; revoked.Valid {
			t.Revoked = time.UnixMilli(revoked.Int64).UTC()
		}
		return err
	}, "SELECT token, revoked FROM tokens "+clause, args...)
	return tokens, err
}
