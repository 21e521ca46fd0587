// Package api has the values that every interface of the host shares: who
// calls, what is proposed, and what came of it.
package api

import (
	"encoding/json"
	"time"
)

// A Caller is who a call is made for. It comes from a token or from the
// embedding program, never from the model.
type Caller struct {
	User string `json:"user"`
	// Agent is DefaultAgent unless set.
	Agent  string   `json:"agent,omitempty"`
	Scopes []string `json:"scopes,omitempty"`
	// Groups and Tenant are an identity provider's claims. They count only for a user who is not in the facts.
	Groups []string `json:"groups,omitempty"`
	Tenant string   `json:"tenant,omitempty"`
	// Token is the id of the caller's token, by which it can be revoked. It is never the token itself.
	Token string `json:"-"`
	// Key is the RFC 7638 thumbprint of a key that the caller has proved to hold.
	// With one, a capability is bound to that key, and not to the Host.
	Key string `json:"-"`
}

// DefaultAgent stands in when a Caller names no agent.
const DefaultAgent = "cli"

// A Proposal is a call that an agent would like to make. None of it is trusted.
type Proposal struct {
	Tool  string          `json:"tool"`
	Input json.RawMessage `json:"input"`
	// IdempotencyKey makes a repeat of the call return the first result.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// DryRun stops after the decision. It spends nothing and asks nobody.
	DryRun bool `json:"dry_run,omitzero"`
	// OnProgress is given the tool's reports. The tool waits while it runs.
	OnProgress func(Progress) `json:"-"`
	Notes
}

// Notes go to the ledger, and never to policy.
type Notes struct {
	ID        string `json:"id,omitempty"`
	RunID     string `json:"run_id,omitempty"`
	Model     string `json:"model,omitempty"`
	Rationale string `json:"rationale,omitempty"`
}

// A Tool is what a caller is shown of one.
type Tool struct {
	Name        string          `json:"name"`
	Plugin      string          `json:"plugin"`
	Description string          `json:"description"`
	Effect      Effect          `json:"effect"`
	Egress      bool            `json:"egress"`
	Input       json.RawMessage `json:"input"`
	Output      json.RawMessage `json:"output,omitzero"`
}

// Effect is what a tool may do to the world.
type Effect string

// The effects. Policy counts Destructive as a kind of Write.
const (
	Read        Effect = "read"
	Write       Effect = "write"
	Destructive Effect = "destructive"
)

// A Result is what came of a proposal.
type Result struct {
	Status Status `json:"status"`
	// Outcome is what policy decided. It is empty if the call did not get that far.
	Outcome Outcome `json:"outcome,omitempty"`
	Code    Code    `json:"code,omitempty"`
	// Kind is the tool's own word for why it failed, if it gave one.
	Kind    Kind   `json:"kind,omitempty"`
	Message string `json:"message,omitempty"`
	// Output is the tool's JSON, or its text as a JSON string.
	Output json.RawMessage `json:"output,omitzero"`
	// Content has all of a tool's blocks, unless they are one text that Output has.
	Content  []Content `json:"content,omitempty"`
	Reasons  []Reason  `json:"reasons,omitempty"`
	Approval *Approval `json:"approval,omitempty"`
	// Replayed marks the stored result of an earlier run of the same call.
	Replayed bool `json:"replayed,omitzero"`
	// RetryAfter is the seconds until a limit would let the call through.
	RetryAfter int `json:"retry_after,omitzero"`
	// Labels are those that the result has.
	Labels []string `json:"labels,omitempty"`

	// WouldExecute, Asks and Bindings are set only by a dry run.
	WouldExecute *bool     `json:"would_execute,omitzero"`
	Asks         []Ask     `json:"asks,omitempty"`
	Bindings     *Bindings `json:"bindings,omitempty"`

	CorrelationID string `json:"correlation_id"`
}

// A Reason is a rule that restricted the call: its @id and its text.
type Reason struct {
	ID   string `json:"id"`
	Text string `json:"text,omitempty"`
}

// An Approval says where a pending call waits.
type Approval struct {
	ID      string    `json:"id"`
	URL     string    `json:"url"`
	Command string    `json:"command"`
	Expires time.Time `json:"expires"`
}

// An Ask is one rule's question to a person.
type Ask struct {
	Rule string `json:"rule"`
	// Kind is Acknowledge, for the user, or Escalate, for another member of Group.
	Kind  Outcome `json:"kind"`
	Group string  `json:"group,omitempty"`
	Text  string  `json:"text,omitempty"`
}

// Bindings are what a call's capability would be tied to.
type Bindings struct {
	User      string          `json:"user"`
	Agent     string          `json:"agent"`
	Tool      string          `json:"tool"`
	Scope     string          `json:"scope,omitempty"`
	Resources []string        `json:"resources"`
	Arguments string          `json:"arguments"`
	Module    string          `json:"module"`
	Policy    string          `json:"policy"`
	Grants    json.RawMessage `json:"grants"`
}

// An Answer is a person's reply to a pending call.
type Answer struct {
	// Approval is the id from the pending Result.
	Approval string
	// Token is the person's human token. An agent's token is refused.
	Token  string
	Accept bool
}

// A Standing is where an approval stands after an Answer.
type Standing struct {
	// State is pending, accepted or rejected.
	State string `json:"state"`
	// Awaiting has the questions that others must still accept.
	Awaiting []Ask `json:"awaiting,omitempty"`
}
