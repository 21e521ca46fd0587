package once

import (
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

// Retention is how long a write is remembered.
const Retention = 24 * time.Hour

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
)

// A Write is one attempt at a call that changes something.
type Write struct {
	// Call is a digest of the user, agent, tool and arguments.
	Call string
	// Key is a digest of the user and their idempotency key. Without one it is Call.
	Key string
	// Attempt is new for each try, even under one capability. Only that attempt can finish or release the key.
	Attempt string
}

// Keyless reports whether the caller gave no key.
func (w Write) Keyless() bool { return w.Key == w.Call }

// An Earlier write stands in the way of a new one.
type Earlier struct {
	Write
	State       State
	Correlation string
	// Result is what Finish stored.
	Result []byte
}

func (e *Earlier) Error() string { return "an earlier write is " + string(e.State) }

// Check returns an *Earlier if the write must not run. That is one under the
// same key, or the same call under any key if its outcome is unknown. Two keys
// otherwise make two writes, but with no key on either side, a repeat of a
// write whose result has not been delivered cannot be told from a retry.
func (w Write) Check(r store.Reader) error {
	now := r.Now().UnixMilli()
	return r.Query(func(scan store.Scan) error {
		var e Earlier
		var deadline int64
		if err := scan(&e.Key, &e.Call, &e.Attempt, &e.Correlation, &e.State, &deadline, &e.Result); err != nil {
			return err
		}
		if e.State == Running && deadline <= now {
			e.State = Unknown // Its process died.
		}
		keyless := w.Keyless() || e.Keyless()
		if e.Key == w.Key || e.State == Unknown || keyless {
			return &e
		}
		return nil
	}, `SELECT id, call, attempt, correlation, state, deadline, result FROM writes
		WHERE (id = $1 OR call = $2 AND state <> 'delivered') AND expires > $3 ORDER BY id = $1 DESC`, w.Key, w.Call, now)
}

// Begin holds the write's key. If Finish does not follow within the given
// time, the outcome counts as unknown.
func (w Write) Begin(tx *store.Tx, correlation string, within time.Duration) error {
	if err := w.Check(tx); err != nil {
		return err
	}
	w.insert(tx, correlation, Running, tx.Now().Add(within), nil)
	return nil
}

// Inherit stores under this write's key the result of an earlier one that answered it.
func (w Write) Inherit(tx *store.Tx, earlier *Earlier) error {
	w.insert(tx, earlier.Correlation, Delivered, tx.Now(), earlier.Result)
	return nil
}

func (w Write) insert(tx *store.Tx, correlation string, state State, deadline time.Time, result []byte) {
	tx.Later("DELETE FROM writes WHERE id = $1 AND expires <= $2", w.Key, tx.Now().UnixMilli())
	tx.Later(`INSERT INTO writes (id, call, attempt, correlation, state, deadline, expires, result)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		w.Key, w.Call, w.Attempt, correlation, string(state), deadline.UnixMilli(), deadline.Add(Retention).UnixMilli(), result)
}

// Deliver notes that the caller has the result. Only a key still refers to it then.
func (w Write) Deliver(tx *store.Tx) error {
	if w.Keyless() {
		return w.Release(tx)
	}
	tx.Later("UPDATE writes SET state = $1 WHERE id = $2 AND attempt = $3", string(Delivered), w.Key, w.Attempt)
	return nil
}

// Finish records how the write ended.
func (w Write) Finish(tx *store.Tx, state State, result []byte) error {
	tx.Later("UPDATE writes SET state = $1, result = $2, expires = $3 WHERE id = $4 AND attempt = $5 AND state = 'running'",
		string(state), result, tx.Now().Add(Retention).UnixMilli(), w.Key, w.Attempt)
	return nil
}

// Release lets the write be made again.
func (w Write) Release(tx *store.Tx) error {
	tx.Later("DELETE FROM writes WHERE id = $1 AND attempt = $2", w.Key, w.Attempt)
	return nil
}
