package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	defaultRequests = 2048
	defaultBodies   = 64 << 20
)

// A quota is an amount of which no token holds more than half, unless that is its only request.
type quota struct {
	// what and setting name it to a client.
	what, setting string
	most          int64
	refused       atomic.Int64

	mu      sync.Mutex
	used    int64
	byToken map[string]int64
}

func newQuota(what, setting string, most int) *quota {
	return &quota{what: what, setting: setting, most: int64(most), byToken: map[string]int64{}}
}

// add always counts the amount, and reports whether it fits. own is what the same request had before.
func (q *quota) add(token string, amount, own int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used += amount
	mine := q.byToken[token] + amount
	if q.byToken[token] = mine; mine == 0 {
		delete(q.byToken, token)
	}
	return q.used <= max(q.most, own+amount) && mine <= max(q.most/2, own+amount)
}

func (q *quota) inUse() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.used
}

// admission sheds load before it is read, and queues nothing.
type admission struct{ requests, streams, bodies *quota }

func newAdmission(limits config.HostLimits, connections int) *admission {
	return &admission{
		requests: newQuota("requests", "limits.requests", cmp.Or(int(limits.Requests), defaultRequests)),
		streams:  newQuota("streams", "half of limits.connections", connections/2),
		bodies:   newQuota("bytes", "limits.bodies", cmp.Or(int(limits.Bodies), defaultBodies)),
	}
}

func refuse(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, string(api.HostUnavailable)+": "+why, http.StatusServiceUnavailable)
}

func (q *quota) refuse(w http.ResponseWriter) {
	q.refused.Add(1)
	refuse(w, fmt.Sprintf("the host or this token has too many %s in progress (%s), so nothing was done; try again later", q.what, q.setting))
}

func (a *admission) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, slots := auth.TokenInfoFromContext(r.Context()).UserID, a.requests
		if isStream(r) {
			slots = a.streams
		}
		defer slots.add(token, -1, 0)
		if !slots.add(token, 1, 0) {
			slots.refuse(w)
			return
		}
		held := &holding{ResponseWriter: w, bodies: a.bodies, token: token}
		defer func() { a.bodies.add(token, -held.bytes, 0) }()
		switch err := held.take(r); {
		case errors.Is(err, errNoRoom):
			a.bodies.refuse(w)
		case errors.Is(err, errOwnToken):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		default:
			next.ServeHTTP(held, r)
		}
	})
}
