package egress

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
)

const (
	defaultRetries, maxRetries = 2, 5
	firstPause                 = 100 * time.Millisecond
	// No retry begins after patience, or after half of the call's time, so that the tool can still say what happened.
	patience = 5 * time.Second
)

// An answer is how one try of a request ended.
type answer struct {
	response *http.Response
	err      error
	// tried is false if the host itself stopped it.
	tried bool
}

// down reports whether the service could not be reached, as against having an error of its own to give.
func (a answer) down() bool {
	return a.err != nil || a.response.StatusCode >= http.StatusBadGateway && a.response.StatusCode <= http.StatusGatewayTimeout
}

var errDown = errors.New("the service is down")

// again returns nil if another try would be of no use.
func (a answer) again() error {
	if !a.tried {
		return nil
	}
	if a.err == nil && (a.down() || a.response.StatusCode == http.StatusTooManyRequests) && a.response.Header.Get("Retry-After") != "" {
		// A date is for a longer wait than a call has.
		if seconds, err := strconv.ParseUint(a.response.Header.Get("Retry-After"), 10, 16); err == nil {
			return backoff.RetryAfter(time.Duration(seconds)*time.Second, errDown)
		}
		return nil
	}
	if a.down() {
		return errDown
	}
	return nil
}

// persist tries a write once and a read a few times, unless the upstream is paused.
func (s *Session) persist(ctx context.Context, deed grant.Deed, c clearance, try func() answer) answer {
	if c.grant.Inbox {
		return try()
	}
	u := upstream{s.Plugin, c.target.origin()}
	wait, probe := s.Client.breakers.admit(u)
	if wait > 0 {
		return answer{err: &grant.Refusal{Deed: deed, Reason: "the service keeps failing, so requests to it are paused", RetryAfter: wait}}
	}
	tries, within := 1, patience
	if !c.write {
		tries += s.Client.exit.retries
	}
	if deadline, ok := ctx.Deadline(); ok {
		within = min(within, max(time.Until(deadline)/2, 1))
	}
	var last answer
	_, _ = backoff.Retry(ctx, func() (any, error) {
		last = try()
		return nil, last.again()
	}, backoff.WithMaxTries(uint(tries)), backoff.WithMaxElapsedTime(within),
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: firstPause, RandomizationFactor: .5, Multiplier: 2, MaxInterval: patience}))
	// A caller that left says nothing of the service.
	if last.tried && !errors.Is(ctx.Err(), context.Canceled) {
		s.Client.breakers.report(u, last.down())
	} else if probe {
		s.Client.breakers.handBack(u)
	}
	return last
}
