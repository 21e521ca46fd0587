// Package approval keeps the requests that wait for people. A request is bound
// to one call and to the text of the rules that asked, and is used once.
package approval

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/api"
)

// How long a request lasts, from when it is opened.
const (
	AcknowledgeLifetime = 15 * time.Minute
	EscalateLifetime    = 24 * time.Hour
)

// State is where a request stands.
type State string

// The states.
const (
	Pending  State = "pending"
	Accepted State = "accepted"
	Rejected State = "rejected"
	Used     State = "used"
	// Replaced is a request whose rules changed, whose approver left the group, or that came from a backup.
	Replaced State = "replaced"
)

// A Request asks people about one call.
type Request struct {
	ID            string    `json:"id"`
	State         State     `json:"state"`
	Created       time.Time `json:"created"`
	Expires       time.Time `json:"expires"`
	CorrelationID string    `json:"correlation_id"`
	User          string    `json:"user"`
	Agent         string    `json:"agent"`
	Tool          string    `json:"tool"`
	Resources     []string  `json:"resources"`
	// Input is the exact arguments, but for a digest in place of each writeOnly one.
	Input json.RawMessage `json:"input"`
	// Destinations are the URLs, folders and statements that the call's grants allow.
	Destinations []string `json:"destinations,omitempty"`
	// Labels and Usage are what policy saw of the agent's earlier calls.
	Labels     []string         `json:"labels,omitempty"`
	Usage      map[string]int64 `json:"usage,omitempty"`
	Policy     string           `json:"policy"`
	Slots      []Slot           `json:"slots"`
	RejectedBy string           `json:"rejected_by,omitempty"`
}

// A Slot is one rule's question, and who has accepted it.
type Slot struct {
	api.Ask
	// Digest names the rule's text.
	Digest     string    `json:"rule_digest"`
	AcceptedBy string    `json:"accepted_by,omitempty"`
	AcceptedAt time.Time `json:"accepted_at,omitzero"`
}

// Membership says whether a user is in a group, by the facts as they are now.
type Membership func(user, group string) bool

func (r *Request) open(now time.Time) {
	r.ID, r.State, r.Created = "apr-"+strings.ToLower(rand.Text()[:16]), Pending, now.UTC().Truncate(time.Second)
	r.Expires = r.Created.Add(AcknowledgeLifetime)
	if slices.ContainsFunc(r.Slots, func(s Slot) bool { return s.Kind == api.Escalate }) {
		r.Expires = r.Created.Add(EscalateLifetime)
	}
}

// Approvers returns everyone who has accepted a slot.
func (r *Request) Approvers() (users []string) {
	for _, slot := range r.Slots {
		if slot.AcceptedBy != "" {
			users = append(users, slot.AcceptedBy)
		}
	}
	return users
}

// Covers reports whether the request asks about each of these rules, as their
// text stands, and whether everyone who accepted one still may.
func (r *Request) Covers(needed []Slot, member Membership) bool {
	return !slices.ContainsFunc(needed, func(need Slot) bool {
		slot := r.slot(need)
		return slot == nil || slot.AcceptedBy != "" && !r.eligible(*slot, slot.AcceptedBy, member)
	})
}

// Unanswered returns those of the needed slots that nobody has accepted.
func (r *Request) Unanswered(needed []Slot) []Slot {
	return slices.DeleteFunc(slices.Clone(needed), func(need Slot) bool {
		slot := r.slot(need)
		return slot != nil && slot.AcceptedBy != ""
	})
}

func (r *Request) slot(like Slot) *Slot {
	if i := slices.IndexFunc(r.Slots, func(s Slot) bool { return s.Rule == like.Rule && s.Digest == like.Digest }); i >= 0 {
		return &r.Slots[i]
	}
	return nil
}

func (r *Request) eligible(slot Slot, user string, member Membership) bool {
	if slot.Kind == api.Escalate {
		return user != r.User && member(user, slot.Group)
	}
	return user == r.User
}

// ErrRefused is wrapped by the error for an answer that does not count.
var ErrRefused = errors.New("the answer does not count")

func refusef(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// answer applies one person's answer. The user, or anyone who could accept, may
// reject until the request is used.
func (r *Request) answer(user string, accept bool, member Membership, now time.Time) error {
	concerned := user == r.User || slices.ContainsFunc(r.Slots, func(s Slot) bool { return r.eligible(s, user, member) })
	switch {
	case r.State != Pending && (accept || r.State != Accepted):
		return refusef("%s is already %s", r.ID, r.State)
	case !now.Before(r.Expires):
		return refusef("%s has expired; repeat the call to ask again", r.ID)
	case !concerned:
		return refusef("%s waits for %s, not for %s", r.ID, Awaited(r.Unanswered(r.Slots), r.User), user)
	case !accept:
		r.State, r.RejectedBy = Rejected, user
		return nil
	case slices.Contains(r.Approvers(), user) || !r.seat(user, now, member):
		return refusef("%s now waits for %s; one person answers once, and never their own escalation", r.ID, Awaited(r.Unanswered(r.Slots), r.User))
	}
	if len(r.Unanswered(r.Slots)) == 0 {
		r.State = Accepted
	}
	return nil
}

// seat gives the user all acknowledgments, or another person one escalation.
func (r *Request) seat(user string, now time.Time, member Membership) (seated bool) {
	if user != r.User {
		return r.seatApprover(user, now, member, map[int]bool{})
	}
	for i := range r.Slots {
		if slot := &r.Slots[i]; slot.Kind == api.Acknowledge {
			slot.AcceptedBy, slot.AcceptedAt, seated = user, now, true
		}
	}
	return seated
}

// seatApprover moves earlier approvers to other slots of theirs if that frees
// one, so that the order in which people answer never strands a request.
func (r *Request) seatApprover(user string, at time.Time, member Membership, tried map[int]bool) bool {
	for i := range r.Slots {
		slot := &r.Slots[i]
		if tried[i] || !r.eligible(*slot, user, member) {
			continue
		}
		tried[i] = true
		if slot.AcceptedBy == "" || r.seatApprover(slot.AcceptedBy, slot.AcceptedAt, member, tried) {
			slot.AcceptedBy, slot.AcceptedAt = user, at
			return true
		}
	}
	return false
}

// Asks returns the questions of slots.
func Asks(slots []Slot) (asks []api.Ask) {
	for _, slot := range slots {
		asks = append(asks, slot.Ask)
	}
	return asks
}

// Awaited says in words whom slots wait for.
func Awaited(slots []Slot, user string) string {
	// An acknowledgment has no group.
	perGroup := map[string]int{}
	for _, slot := range slots {
		perGroup[slot.Group]++
	}
	var people []string
	for _, group := range slices.Sorted(maps.Keys(perGroup)) {
		switch n := perGroup[group]; {
		case group == "":
			people = append(people, "user "+user)
		case n == 1:
			people = append(people, "another person in group "+group)
		default:
			people = append(people, fmt.Sprintf("%d other people in group %s", n, group))
		}
	}
	return cmp.Or(strings.Join(people, " and "), "nobody")
}
