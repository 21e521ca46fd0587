package identity

import (
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

// lease is how long a Cache trusts what it read. Revoke waits that long before
// it returns, so the cache costs a revocation nothing.
const lease = 100 * time.Millisecond

// recent has the tokens that were found valid after since.
type recent struct {
	mu    sync.Mutex
	since time.Time
	valid map[[sha256.Size]byte]*Token
}

// get calls check, unless that has passed the token within term.
func (r *recent) get(text string, term time.Duration, now time.Time, check func() (*Token, error)) (*Token, error) {
	key := sha256.Sum256([]byte(text))
	r.mu.Lock()
	if time.Since(r.since) >= term {
		r.since, r.valid = time.Now(), map[[sha256.Size]byte]*Token{}
	}
	valid := r.valid
	token := valid[key]
	r.mu.Unlock()
	if token != nil && now.Before(token.Expires) {
		return token, nil
	}
	token, err := check()
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		valid[key] = token
	}
	return token, err
}

// A Cache spares a busy caller a read of the store for every request.
type Cache struct {
	store  store.Reader
	recent recent
	// met has the tokens that were valid when last read.
	met sync.Map
}

// NewCache returns an empty Cache.
func NewCache(r store.Reader) *Cache { return &Cache{store: r} }

// Authenticate is the function Authenticate, from memory if it can be. If the store
// fails, its error comes with the token if that was valid before: enough to be told so politely.
func (c *Cache) Authenticate(text string) (*Token, error) {
	return c.recent.get(text, lease, c.store.Now(), func() (*Token, error) {
		key := sha256.Sum256([]byte(text))
		token, err := Authenticate(c.store, text)
		switch {
		case err == nil:
			c.met.Store(key, token)
		case errors.Is(err, ErrInvalid):
			c.met.Delete(key)
		default:
			earlier, _ := c.met.Load(key)
			token, _ = earlier.(*Token)
		}
		return token, err
	})
}
