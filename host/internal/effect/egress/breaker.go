package egress

import (
	"maps"
	"sync"
	"time"
)

const (
	defaultFailures = 5
	defaultPause    = 10 * time.Second
	// maxFailing bounds the upstreams that are remembered, of which a wildcard grants any number.
	maxFailing = 4096
)

// An upstream is a service as one plugin uses it, so that no plugin can close it to another.
type upstream struct{ plugin, origin string }

type breaker struct {
	failures int
	// until is the end of the pause, once there are enough failures.
	until time.Time
}

// breakers has the upstreams whose last request failed.
type breakers struct {
	limit int
	pause time.Duration

	mu      sync.Mutex
	failing map[upstream]*breaker
}

// admit returns how long an upstream is still paused. After that, one request finds out whether it is back.
func (b *breakers) admit(u upstream) (wait time.Duration, probe bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	one := b.failing[u]
	if one == nil || one.failures < b.limit {
		return 0, false
	}
	if wait = time.Until(one.until); wait <= 0 {
		one.until = time.Now().Add(b.pause)
	}
	return max(wait, 0), wait <= 0
}

// handBack lets another request find out, in place of one that learned nothing.
func (b *breakers) handBack(u upstream) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if one := b.failing[u]; one != nil {
		one.until = time.Time{}
	}
}

func (b *breakers) report(u upstream, failed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !failed {
		delete(b.failing, u)
		return
	}
	if b.failing[u] == nil {
		if len(b.failing) >= maxFailing {
			maps.DeleteFunc(b.failing, func(other upstream, _ *breaker) bool { return other.plugin == u.plugin })
		}
		b.failing[u] = &breaker{}
	}
	b.failing[u].failures++
	b.failing[u].until = time.Now().Add(b.pause)
}
