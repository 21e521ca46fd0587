package secret

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// A plugin can provoke a 401, and must not be able to flood the provider that way.
const minRejectInterval = 10 * time.Second

// A lease is a secret from another system, which is kept for a time and never used after that.
type lease struct {
	name   string
	fetch  func(context.Context) (fetched, error)
	flight singleflight.Group

	mu                  sync.Mutex
	value               string
	renewAt, rejectedAt time.Time
	// issued has the expiry of each value that may still be valid, and so must still be scrubbed.
	issued map[string]time.Time
}

// A fetched value is used for term, and is known to be valid for lifetime.
type fetched struct {
	value          string
	term, lifetime time.Duration
}

func (s *Secrets) addLease(name string, fetch func(context.Context) (fetched, error)) {
	s.leases[name] = &lease{name: name, fetch: fetch, issued: map[string]time.Time{}}
}

func (l *lease) current(now time.Time) (value string, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.value, now.Before(l.renewAt)
}

func (s *Secrets) leased(ctx context.Context, l *lease) (string, error) {
	value, fresh := l.current(s.Now())
	if fresh {
		return value, nil
	}
	// All calls that wait share one request, so none of them may cancel it.
	select {
	case result := <-l.flight.DoChan("", func() (any, error) { return s.renew(context.WithoutCancel(ctx), l) }):
		value, _ = result.Val.(string)
		return value, result.Err
	case <-ctx.Done():
		return "", errors.New("its provider did not answer in time")
	}
}

func (s *Secrets) renew(ctx context.Context, l *lease) (string, error) {
	began := s.Now()
	// Another request may have ended since the caller looked.
	if value, fresh := l.current(began); fresh {
		return value, nil
	}
	got, err := l.fetch(ctx)
	if err == nil {
		got.value, err = tidy(got.value)
	}
	if err != nil {
		return "", err
	}
	// Whoever asked may have stopped waiting.
	s.remember(l.name, got.value)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value, l.renewAt = got.value, began.Add(got.term)
	maps.DeleteFunc(l.issued, func(_ string, expiry time.Time) bool { return began.After(expiry) })
	l.issued[l.value] = began.Add(got.lifetime)
	return l.value, nil
}

// Rejected says that a service refused a secret. If that one is kept for a time, the next request fetches it anew.
func (s *Secrets) Rejected(name string) {
	l := s.leases[name]
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Waiting twice as long for each keeps their number small.
	if now := s.Now(); now.Sub(l.rejectedAt) > minRejectInterval<<min(max(len(l.issued)-1, 0), 20) {
		l.renewAt, l.rejectedAt = now, now
	}
}

func (l *lease) mayBeValid(value string) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.issued[value]
	return found
}
