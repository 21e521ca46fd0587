// Package once makes things happen at most once, across every process on the
// store: the spending of a capability, and a write.
package once

import (
	"errors"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Spend uses up a verified capability, by the store's clock.
func Spend(tx *store.Tx, claims *capabilities.Claims) error {
	if err := claims.ValidAt(tx.Now()); err != nil {
		return err
	}
	added, err := tx.Exec("INSERT INTO spent (expires, id) VALUES ($1, $2) ON CONFLICT DO NOTHING", claims.Expires*1000, claims.ID)
	if err == nil && added == 0 {
		return capabilities.ErrReplayed
	}
	return err
}

// CheckUnspent tells a replay from other faults. Only Spend can rule one out.
func CheckUnspent(r store.Reader, claims *capabilities.Claims) error {
	found, err := store.One(r, []any{new(string)}, "SELECT id FROM spent WHERE expires = $1 AND id = $2", claims.Expires*1000, claims.ID)
	if found {
		return capabilities.ErrReplayed
	}
	return err
}

var spent = &store.Table{Name: "spent", Columns: []string{"expires", "id"}}

// SpendUnseen is Spend for a capability that has never left the call that made it. Nothing
// else can have spent that, so the store need not be asked, though it would still refuse.
func SpendUnseen(tx *store.Tx, claims *capabilities.Claims) error {
	tx.Append(spent, claims.Expires*1000, claims.ID)
	return claims.ValidAt(tx.Now())
}

// Sweep forgets what has expired.
func Sweep(tx *store.Tx) error {
	// The margin keeps a correction of the clock from reviving a capability.
	const margin = 5 * time.Minute
	return errors.Join(tx.Expire("spent", tx.Now().Add(-margin)), tx.Expire("writes", tx.Now()))
}
