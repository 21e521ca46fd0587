package server

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	defaultRequests = 2048
	defaultBodies   = 64 << 20
	// A client has writeTimeout to take an answer, or pressedTimeout if answers are piling up.
	writeTimeout, pressedTimeout = time.Minute, 2 * time.Second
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

// add always counts the amount, and reports whether it fits.
func (q *quota) add(token string, amount int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used += amount
	mine := q.byToken[token] + amount
	if q.byToken[token] = mine; mine == 0 {
		delete(q.byToken, token)
	}
	return q.used <= max(q.most, amount) && mine <= max(q.most/2, amount)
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
		defer slots.add(token, -1)
		if !slots.add(token, 1) {
			slots.refuse(w)
			return
		}
		held := &holding{ResponseWriter: w, bodies: a.bodies, token: token}
		defer func() { a.bodies.add(token, -held.bytes) }()
		switch fits, err := held.take(r); {
		case r.ContentLength > maxBody:
			http.Error(w, fmt.Sprintf("a request has up to %d bytes", maxBody), http.StatusRequestEntityTooLarge)
		case err != nil:
			http.Error(w, "the request did not arrive whole", http.StatusBadRequest)
		case !fits:
			a.bodies.refuse(w)
		default:
			next.ServeHTTP(held, r)
		}
	})
}

// A holding counts a request's bytes, and its answer's while they are on their way.
type holding struct {
	http.ResponseWriter
	bodies *quota
	token  string
	bytes  int64
}

func (h *holding) hold(bytes int64) bool {
	h.bytes += bytes
	return h.bodies.add(h.token, bytes)
}

// take reads a body whose length is not given, to learn that.
func (h *holding) take(r *http.Request) (fits bool, _ error) {
	if r.ContentLength >= 0 {
		return r.ContentLength <= maxBody && h.hold(r.ContentLength), nil
	}
	var body bytes.Buffer
	for {
		n, err := io.CopyN(&body, r.Body, 32<<10)
		if r.ContentLength = int64(body.Len()); !h.hold(n) || r.ContentLength > maxBody {
			return false, nil
		} else if errors.Is(err, io.EOF) {
			r.Body = io.NopCloser(&body)
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
}

func (h *holding) Write(answer []byte) (int, error) {
	patience := writeTimeout
	defer h.bodies.add(h.token, -int64(len(answer)))
	if !h.bodies.add(h.token, int64(len(answer))) {
		patience = pressedTimeout
	}
	_ = http.NewResponseController(h.ResponseWriter).SetWriteDeadline(time.Now().Add(patience))
	return h.ResponseWriter.Write(answer)
}

func (h *holding) Unwrap() http.ResponseWriter { return h.ResponseWriter }
