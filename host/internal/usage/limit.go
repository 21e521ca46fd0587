// Package usage counts calls across every process on the store: for the limits on
// their rate and concurrency, and for the counters that policy reads.
package usage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Limits are the rules that one call falls under.
type Limits []limit

type limit struct {
	*config.RateRule
	// id names the rule together with whom it counts.
	id string
}

// LimitsOf chooses among the rules that cover a tool.
func LimitsOf(rules []config.RateRule, caller api.Caller, tool string) (limits Limits) {
	for i, rule := range rules {
		if rule.Users != nil && !slices.Contains(rule.Users, caller.User) || rule.Agents != nil && !slices.Contains(rule.Agents, caller.Agent) {
			continue
		}
		id := fmt.Appendf(nil, "%q %q %q %d/%d", rule.Tools, rule.Users, rule.Agents, rule.Rate.Calls, rule.Rate.Per)
		for _, per := range rule.Per {
			id = fmt.Appendf(id, " %s %q", per, map[string]string{"user": caller.User, "agent": caller.Agent, "tool": tool}[per])
		}
		limits = append(limits, limit{&rules[i], fmt.Sprintf("%.16x", sha256.Sum256(id))})
	}
	return limits
}

// Limited is the error for a call that is over a limit.
type Limited struct {
	RetryAfter time.Duration
	limit      string
}

func (l *Limited) Error() string { return "this call is over the limit of " + l.limit }

func (l limit) exceeded(what string, wait time.Duration) *Limited {
	if len(l.Per) > 0 {
		what += " for each " + strings.Join(l.Per, " and ")
	}
	return &Limited{wait, what}
}

// Check returns a *Limited if the call would be refused now.
func (limits Limits) Check(r store.Reader) error {
	_, err := limits.check(r)
	return err
}

// check also returns when each rate would be whole again after the call.
func (limits Limits) check(r store.Reader) (rested map[string]time.Time, _ error) {
	var longest *Limited
	exceed := func(over *Limited) {
		if longest == nil || over.RetryAfter > longest.RetryAfter {
			longest = over
		}
	}
	now, rested := r.Now(), map[string]time.Time{}
	for _, l := range limits {
		var nanos, running int64
		if _, err := store.One(r, []any{&nanos, &running}, `SELECT COALESCE((SELECT rested FROM rates WHERE id = $1), 0),
			(SELECT COUNT(*) FROM running WHERE id = $1 AND expires > $2)`, l.id, now.UnixMilli()); err != nil {
			return nil, err
		}
		if l.Concurrency > 0 && running >= int64(l.Concurrency) {
			exceed(l.exceeded(fmt.Sprint(l.Concurrency, " at once"), time.Second))
		}
		if period := time.Duration(l.Rate.Per); period > 0 {
			rested[l.id] = time.Unix(0, max(nanos, now.UnixNano())).Add(period / time.Duration(l.Rate.Calls))
			if wait := rested[l.id].Sub(now) - period; wait > 0 {
				exceed(l.exceeded(l.Rate.Text, wait))
			}
		}
	}
	if longest != nil {
		return nil, longest
	}
	return rested, nil
}

// Enter counts an attempt under every limit, or under none. It counts as running until Leave, or for the given time.
func (limits Limits) Enter(tx *store.Tx, attempt string, within time.Duration) error {
	rested, err := limits.check(tx)
	if err != nil {
		return err
	}
	for id, at := range rested {
		tx.Later("INSERT INTO rates (id, rested, expires) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET rested = $2, expires = $3", id, at.UnixNano(), at.UnixMilli()+1)
	}
	for _, l := range limits {
		if l.Concurrency > 0 {
			tx.Later("INSERT INTO running (id, attempt, expires) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", l.id, attempt, tx.Now().Add(within).UnixMilli())
		}
	}
	return nil
}

// Leave ends an attempt.
func (limits Limits) Leave(tx *store.Tx, attempt string) {
	for _, l := range limits {
		if l.Concurrency > 0 {
			tx.Later("DELETE FROM running WHERE id = $1 AND attempt = $2", l.id, attempt)
		}
	}
}

// Sweep forgets what no longer counts.
func Sweep(tx *store.Tx) error {
	return errors.Join(tx.Expire("rates", tx.Now()), tx.Expire("running", tx.Now()), tx.Expire("counters", tx.Now()))
}
