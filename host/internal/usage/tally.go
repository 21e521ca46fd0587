package usage

import (
	"slices"
	"time"
)

// A Tally is the counters of all users, in memory, for going through calls of the past.
type Tally map[string][]part

// Add counts a call that was made at a time.
func (t Tally) Add(user string, charges []Charge, at time.Time) {
	parts := slices.DeleteFunc(t[user], func(p part) bool { return p.Expires <= at.UnixMilli() })
	for _, c := range charges {
		expires := c.expires(at)
		if i := slices.IndexFunc(parts, func(p part) bool { return p.Counter == c.counter && p.Expires == expires }); i >= 0 {
			parts[i].Amount = min(parts[i].Amount+c.amount, saturated)
		} else {
			parts = append(parts, part{c.counter, expires, c.amount})
		}
	}
	if len(parts) > 0 {
		t[user] = parts
	}
}

// Read returns what a user had spent at a time.
func (t Tally) Read(user string, at time.Time) Spent {
	spent := Spent{}
	for _, p := range t[user] {
		if p.Expires > at.UnixMilli() {
			spent.add(p.Counter, p.Amount)
		}
	}
	return spent
}
