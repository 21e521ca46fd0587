package api

// Status is how far a call got.
type Status string

// The statuses.
const (
	// Success means that the tool ran, or in a dry run that it would.
	Success Status = "success"
	// Error means that the call was authorised, and then failed.
	Error Status = "error"
	// Blocked means that nothing left the sandbox.
	Blocked Status = "blocked"
	// Pending means that the call waits for a person.
	Pending Status = "pending"
)

// Outcome is a decision of policy.
type Outcome string

// The outcomes, strongest first.
const (
	Deny        Outcome = "deny"
	Defer       Outcome = "defer"
	Escalate    Outcome = "escalate"
	Acknowledge Outcome = "acknowledge"
	Warn        Outcome = "warn"
	Allow       Outcome = "allow"
)

// Code says why a call did not succeed. Besides these there is one for each
// check of a capability, named in package capabilities.
type Code string

// The codes of status Error.
const (
	ToolFailed          Code = "tool.failed"
	ToolTimeout         Code = "tool.timeout"
	ToolLimit           Code = "tool.limit"
	ToolOutcomeUnknown  Code = "tool.outcome_unknown"
	ToolResultLost      Code = "tool.result_lost"
	EgressDenied        Code = "egress.denied"
	UpstreamUnavailable Code = "upstream.unavailable"
	SecretUnavailable   Code = "secret.unavailable"
)

// The codes of status Blocked.
const (
	ToolUnknown         Code = "tool.unknown"
	InputInvalid        Code = "input.invalid"
	PolicyDenied        Code = "policy.denied"
	PolicyDeferred      Code = "policy.deferred"
	ApprovalRejected    Code = "approval.rejected"
	ApprovalSpent       Code = "capability.approval_spent"
	Revoked             Code = "capability.revoked"
	Outdated            Code = "capability.outdated"
	RateLimited         Code = "rate.limited"
	IdempotencyConflict Code = "idempotency.conflict"
	HostUnavailable     Code = "host.unavailable"
)

// ApprovalRequired is the code of status Pending.
const ApprovalRequired Code = "approval.required"

// Status returns the status that goes with a code.
func (c Code) Status() Status {
	switch c {
	case "":
		return Success
	case ApprovalRequired:
		return Pending
	case ToolFailed, ToolTimeout, ToolLimit, ToolOutcomeUnknown, ToolResultLost, EgressDenied, UpstreamUnavailable, SecretUnavailable:
		return Error
	default:
		return Blocked
	}
}

// Kind is a tool's own word for why it failed. Unlike a Code, the host does not vouch for it.
type Kind string

// The kinds.
const (
	Invalid     Kind = "invalid"
	NotFound    Kind = "not_found"
	Conflict    Kind = "conflict"
	Denied      Kind = "denied"
	Unavailable Kind = "unavailable"
)
