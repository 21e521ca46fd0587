// Package once makes things happen at most once, across every process on the
// store: the spending of a capability, and a write.
package once

import (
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

// Sweep forgets what has expired.
func Sweep(tx *store.Tx) error {
	// The margin keeps a correction of the clock from reviving a capability.
	const margin = 5 * time.Minute
	if err := tx.Do("DELETE FROM spent WHERE expires < $1", tx.Now().Add(-margin).UnixMilli()); err != nil {
		return err
	}
	return tx.Do("DELETE FROM writes WHERE expires <= $1", tx.Now().UnixMilli())
}
