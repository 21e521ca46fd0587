package capabilities

import (
	"maps"
	"sync"
	"time"
)

// Spent lets each capability be used once within one process. It forgets on
// restart; the host itself spends in its store. The zero value is ready to use.
type Spent struct {
	mu sync.Mutex
	// latest is the furthest that the clock has been, so that turning it back revives nothing.
	latest  time.Time
	swept   time.Time
	expires map[string]int64
}

// Spend uses up verified claims. It returns ErrReplayed for all callers but one.
func (s *Spent) Spend(claims *Claims, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.After(s.latest) {
		s.latest = now
	}
	if err := claims.ValidAt(s.latest); err != nil {
		return err
	}
	if s.latest.Sub(s.swept) > Lifetime {
		s.swept = s.latest
		maps.DeleteFunc(s.expires, func(_ string, expires int64) bool { return expires <= s.latest.Unix() })
	}
	if _, spent := s.expires[claims.ID]; spent {
		return ErrReplayed
	}
	if s.expires == nil {
		s.expires = map[string]int64{}
	}
	s.expires[claims.ID] = claims.Expires
	return nil
}
