package ledger

import (
	"encoding/json"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/api"
)

// Stage is the step of a call that a record is about.
type Stage string

// The stages.
const (
	Proposal   Stage = "proposal"
	Decision   Stage = "decision"
	Approval   Stage = "approval"
	Capability Stage = "capability"
	Effect     Stage = "effect"
	Execution  Stage = "execution"
	Admin      Stage = "admin"
)

// RestoreAction is that of the record which follows a restore.
const RestoreAction = "restore"

// A Record is one entry. It is stored as JSON with these fields in this order,
// less the empty ones. Digests of a caller's data are keyed.
type Record struct {
	Seq           int64     `json:"seq,omitzero"`
	CorrelationID string    `json:"correlation_id,omitzero"`
	Time          time.Time `json:"time"`
	Stage         Stage     `json:"stage"`

	// Action is what was done, such as accept, token.create or file.read, and Target to what.
	Action string   `json:"action,omitzero"`
	Target string   `json:"target,omitzero"`
	User   string   `json:"user,omitzero"`
	Agent  string   `json:"agent,omitzero"`
	Scopes []string `json:"scopes,omitempty"`
	Groups []string `json:"groups,omitempty"`
	Tenant string   `json:"tenant,omitzero"`
	Token  string   `json:"token,omitzero"`
	Tool   string   `json:"tool,omitzero"`

	// Input is absent if it was invalid, or too long to keep.
	Input       json.RawMessage `json:"input,omitzero"`
	InputDigest string          `json:"input_digest,omitzero"`
	DryRun      bool            `json:"dry_run,omitzero"`
	Notes       api.Notes       `json:"notes,omitzero"`

	Outcome   api.Outcome  `json:"outcome,omitzero"`
	Resources []string     `json:"resources,omitempty"`
	Permits   []string     `json:"permits,omitempty"`
	Reasons   []api.Reason `json:"reasons,omitempty"`
	Policy    string       `json:"policy,omitzero"`
	// Asks are the reasons that need a person, without their text. After an answer, they are those that still do.
	Asks []api.Ask `json:"asks,omitempty"`
	// Missing is a fact that the decision needed, and Failed a rule that had an error.
	Missing string `json:"missing,omitzero"`
	Failed  string `json:"failed,omitzero"`
	// Labels are those that policy saw or, in an execution, that its result has.
	Labels []string         `json:"labels,omitempty"`
	Usage  map[string]int64 `json:"usage,omitempty"`
	// History is a digest of the settings under which those came about.
	History string `json:"history,omitzero"`
	// Version is that of the workspace.
	Version  string `json:"version,omitzero"`
	Approval string `json:"approval,omitzero"`

	Capability string          `json:"capability,omitzero"`
	Module     string          `json:"module,omitzero"`
	Expires    time.Time       `json:"expires,omitzero"`
	Grants     json.RawMessage `json:"grants,omitzero"`

	// URL has no query, which RequestDigest covers together with the body.
	Method         string `json:"method,omitzero"`
	URL            string `json:"url,omitzero"`
	RequestDigest  string `json:"request_digest,omitzero"`
	Secret         string `json:"secret,omitzero"`
	IdempotencyKey string `json:"idempotency_key,omitzero"`
	Write          bool   `json:"write,omitzero"`

	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Answers has the HTTP status of each request that was allowed, or 0 for none.
	Answers []int `json:"answers,omitempty"`
	// Undone counts off, from 1, the allowed effects that are known not to have taken place.
	Undone       []int  `json:"undone,omitempty"`
	OutputDigest string `json:"output_digest,omitzero"`
	// ReplayOf is the correlation id of the earlier write that answered this one.
	ReplayOf string `json:"replay_of,omitzero"`

	Changes []Change `json:"changes,omitempty"`
	// Through is the last record that was pruned or set aside, and Root that of the tree up to there.
	Through int64     `json:"through,omitzero"`
	Root    tlog.Hash `json:"root,omitzero"`

	Status  api.Status `json:"status,omitzero"`
	Code    api.Code   `json:"code,omitzero"`
	Message string     `json:"message,omitzero"`
	// Detail is for the operator, and was not shown to the caller.
	Detail string `json:"detail,omitzero"`
}

// A Change is that of one part of the workspace, by its digests. A part that is new has no From.
type Change struct {
	Part string `json:"part"`
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
}
