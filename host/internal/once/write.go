package once

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/usage"
)

// Retention is how long a write is remembered once its outcome is known.
const Retention = 24 * time.Hour

// maxUnsettled bounds what one user can leave in the store with one tool.
const maxUnsettled = 100

// ErrTooMany is the error for a write past that.
var ErrTooMany = fmt.Errorf("%d of this user's writes with this tool are of unknown outcome; an operator must settle some first", maxUnsettled)

// State is what is known of an earlier write.
type State string

// The states.
const (
	Running State = "running"
	// Undelivered is finished, with a result that its caller may not have.
	Undelivered State = "undelivered"
	Delivered   State = "delivered"
	// Unknown means that the write may or may not have happened.
	Unknown State = "unknown"
	// Happened and Undone are what an operator found. The second only lends its seed to the next try.
	Happened State = "happened"
	Undone   State = "undone"
)

// A Write is one attempt at a call that changes something.
type Write struct {
	// Call is a digest of the user, agent, tool and arguments.
	Call string
	// Key is a digest of the user and their idempotency key. Without one it is Call.
	Key string
	// Attempt is new for each try, even under one capability. Only that attempt can finish or release the key.
	Attempt string
	// Seed is what the keys of its requests are made from. Begin keeps that of an earlier try.
	Seed string
	// Owner is a digest of the user and tool.
	Owner string

	deadline time.Time
	// retried is set if Seed is an earlier try's.
	retried bool
}

// Keyless reports whether the caller gave no key.
func (w Write) Keyless() bool { return w.Key == w.Call }

// An Earlier write stands in the way of a new one.
type Earlier struct {
	Write
	State       State
	Correlation string
	// Result is what Finish stored. It is empty if that was lost.
	Result []byte
}

func (e *Earlier) Error() string { return "an earlier write is " + string(e.State) }

// Check returns an *Earlier if the write must not run. That is one under the
// same key, or the same call under any key if its outcome is or was unknown. Two keys
// otherwise make two writes, but with no key on either side, a repeat of a
// write whose result has not been delivered cannot be told from a retry.
func (w Write) Check(r store.Reader) error { return w.check(r, func(*Earlier) {}) }

func (w Write) check(r store.Reader, undone func(*Earlier)) error {
	now, unsettled := r.Now().UnixMilli(), 0
	// store.Never is spelled out, as its index has it.
	err := r.Query(func(scan store.Scan) error {
		var e Earlier
		var deadline int64
		if err := scan(&e.Key, &e.Call, &e.Attempt, &e.Correlation, &e.State, &deadline, &e.Result, &e.Seed); err != nil {
			return err
		}
		if e.State == Running && deadline <= now {
			e.State = Unknown // Its process died.
		}
		switch {
		case e.Key != w.Key && e.Call != w.Call:
			unsettled++
		case e.State == Undone:
			undone(&e)
		case e.Key == w.Key || e.State == Unknown || e.State == Happened || w.Keyless() || e.Keyless():
			return &e
		}
		return nil
	}, `SELECT id, call, attempt, correlation, state, deadline, result, seed FROM writes
		WHERE (id = $1 OR call = $2 AND state <> 'delivered'
			OR owner = $4 AND expires = 9223372036854775807 AND (state = 'unknown' OR deadline <= $3))
		AND expires > $3 ORDER BY id = $1 DESC`, w.Key, w.Call, now, w.Owner)
	if err == nil && unsettled >= maxUnsettled {
		return ErrTooMany
	}
	return err
}

// Begin holds the write's key for the given time.
func (w *Write) Begin(tx *store.Tx, correlation string, within time.Duration) error {
	if err := w.check(tx, func(undone *Earlier) {
		if undone.Call == w.Call {
			w.Seed, w.retried = undone.Seed, true
			tx.Later("DELETE FROM writes WHERE id = $1", undone.Key)
		}
	}); err != nil {
		return err
	}
	w.deadline = tx.Now().Add(within)
	w.insert(tx, correlation, Running, w.deadline, w.deadline.UnixMilli(), nil)
	return nil
}

// Leave is committed before anything is sent. If Finish does not follow in time, the outcome counts as unknown.
func (w *Write) Leave(tx *store.Tx, reserved usage.Reservation) error {
	if !tx.Now().Before(w.deadline) {
		return errors.New("the write has outlasted its hold")
	}
	encoded, err := json.Marshal(reserved)
	tx.Later("UPDATE writes SET expires = $1, reserved = $2 WHERE id = $3 AND attempt = $4", store.Never, string(encoded), w.Key, w.Attempt)
	return err
}

// Inherit stores under this write's key the result of an earlier one that answered it.
func (w Write) Inherit(tx *store.Tx, earlier *Earlier) error {
	w.insert(tx, earlier.Correlation, Delivered, tx.Now(), expiry(tx, Delivered), earlier.Result)
	return nil
}

// expiry holds a write of unknown outcome until it is settled. If that lapsed, a retry would send it again.
func expiry(tx *store.Tx, state State) int64 {
	if state == Unknown {
		return store.Never
	}
	return tx.Now().Add(Retention).UnixMilli()
}

func (w Write) insert(tx *store.Tx, correlation string, state State, deadline time.Time, expires int64, result []byte) {
	tx.Later("DELETE FROM writes WHERE id = $1 AND (expires <= $2 OR state = 'undone')", w.Key, tx.Now().UnixMilli())
	tx.Later(`INSERT INTO writes (id, call, attempt, correlation, state, deadline, expires, result, seed, owner)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING`,
		w.Key, w.Call, w.Attempt, correlation, string(state), deadline.UnixMilli(), expires, result, w.Seed, w.Owner)
}

// Deliver notes that the caller has the result. Only a key still refers to it then.
func (w Write) Deliver(tx *store.Tx) error {
	if w.Keyless() {
		return w.forget(tx)
	}
	tx.Later("UPDATE writes SET state = $1 WHERE id = $2 AND attempt = $3", string(Delivered), w.Key, w.Attempt)
	return nil
}

// Finish records how the write ended.
func (w Write) Finish(tx *store.Tx, state State, result []byte) error {
	tx.Later("UPDATE writes SET state = $1, result = $2, expires = $3 WHERE id = $4 AND attempt = $5 AND state = 'running'",
		string(state), result, expiry(tx, state), w.Key, w.Attempt)
	return nil
}

// Release lets the write be made again.
func (w Write) Release(tx *store.Tx) error {
	if w.retried {
		return w.Finish(tx, Undone, nil)
	}
	return w.forget(tx)
}

func (w Write) forget(tx *store.Tx) error {
	tx.Later("DELETE FROM writes WHERE id = $1 AND attempt = $2", w.Key, w.Attempt)
	return nil
}
