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

// A Cache spares a busy caller a read of the store for every request.
type Cache struct {
	store store.Reader

	mu sync.Mutex
	// Every token in valid was read after since.
	since time.Time
	valid map[[sha256.Size]byte]*Token
	// met has the tokens that were valid when last read.
	met sync.Map
}

// NewCache returns an empty Cache.
func NewCache(r store.Reader) *Cache { return &Cache{store: r} }

// Authenticate is the function Authenticate, from memory if it can be. If the store
// fails, its error comes with the token if that was valid before: enough to be told so politely.
func (c *Cache) Authenticate(text string) (*Token, error) {
	key := sha256.Sum256([]byte(text))
	c.mu.Lock()
	if time.Since(c.since) >= lease {
		c.since, c.valid = time.Now(), map[[sha256.Size]byte]*Token{}
	}
	valid := c.valid
	token := valid[key]
	c.mu.Unlock()
	if token != nil && c.store.Now().Before(token.Expires) {
		return token, nil
	}

	token, err := Authenticate(c.store, text)
	switch {
	case err == nil:
		c.met.Store(key, token)
		c.mu.Lock()
		valid[key] = token
		c.mu.Unlock()
	case errors.Is(err, ErrInvalid):
		c.met.Delete(key)
	default:
		earlier, _ := c.met.Load(key)
		token, _ = earlier.(*Token)
	}
	return token, err
}
