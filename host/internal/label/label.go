// Package label remembers which kinds of data each agent has been given.
package label

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/store"
)

// DefaultKeep is how long a label lasts after the last result that had it.
const DefaultKeep = 24 * time.Hour

// ClearAction is that of the record of a person's clearing labels.
const ClearAction = "labels.clear"

// Keep is that time under some settings.
func Keep(settings config.Labels) time.Duration {
	return cmp.Or(time.Duration(settings.Keep), DefaultKeep)
}

// Of returns the holder whose labels count for a caller.
func Of(caller api.Caller, settings config.Labels) Holder {
	if settings.Per == "user" {
		return Holder{User: caller.User}
	}
	return Holder{caller.User, caller.Agent}
}

// A Holder is one agent of one user. An empty part stands for all, where labels are read or cleared.
type Holder struct {
	User  string `json:"user"`
	Agent string `json:"agent"`
}

// A Held label is one that an agent has.
type Held struct {
	Holder
	Label string `json:"label"`
	// Tool gave it last.
	Tool    string    `json:"tool"`
	Expires time.Time `json:"expires"`
}

// Union returns each label of the lists once, in order.
func Union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Give notes that the holder is given a tool's result.
func (h Holder) Give(tx *store.Tx, tool string, labels []string, keep time.Duration) {
	for _, label := range labels {
		tx.Later(`INSERT INTO labels (owner, agent, label, tool, expires) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (owner, agent, label)
			DO UPDATE SET tool = $4, expires = $5 WHERE labels.expires < $5`, h.User, h.Agent, label, tool, tx.Now().Add(keep).UnixMilli())
	}
}

// List returns the holder's labels.
func (h Holder) List(r store.Reader) (all []Held, err error) {
	whose := "owner = $1"
	if h.User == "" {
		whose = "owner <> $1"
	}
	err = r.Query(func(scan store.Scan) error {
		var held Held
		var expires int64
		err := scan(&held.User, &held.Agent, &held.Label, &held.Tool, &expires)
		held.Expires = time.UnixMilli(expires).UTC()
		all = append(all, held)
		return err
	}, "SELECT owner, agent, label, tool, expires FROM labels WHERE "+whose+" AND $2 IN (agent, '') AND expires > $3 ORDER BY owner, agent, label",
		h.User, h.Agent, r.Now().UnixMilli())
	return all, err
}

// Labels is List, for the names alone.
func (h Holder) Labels(r store.Reader) (labels []string, _ error) {
	all, err := h.List(r)
	for _, held := range all {
		labels = append(labels, held.Label)
	}
	return Union(labels), err
}

// Clear removes the labels of one user's holder, and returns them.
func (h Holder) Clear(tx *store.Tx) ([]string, error) {
	labels, err := h.Labels(tx)
	tx.Later("DELETE FROM labels WHERE owner = $1 AND $2 IN (agent, '')", h.User, h.Agent)
	return labels, err
}

// Sweep forgets those that have expired.
func Sweep(tx *store.Tx) error { return tx.Expire("labels", tx.Now()) }
