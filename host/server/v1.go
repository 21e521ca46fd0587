package server

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/tracing"
)

// v1 is the HTTP API.
type v1 struct {
	host *host.Host
	node *node.Node
}

// A submission is the body of a request, and a reply that of its answer.
type (
	submission struct {
		api.Proposal
		Capability string `json:"capability"`
	}
	reply struct {
		api.Result
		Capability string `json:"capability,omitzero"`
	}
)

type endpoint func(*http.Request, api.Caller, submission) reply

func (a v1) endpoints() map[string]endpoint {
	return map[string]endpoint{"calls": a.call, "authorize": a.authorize, "execute": a.execute}
}

func invalid(err error) reply {
	return reply{Status: api.Blocked, Code: api.InputInvalid, Message: err.Error()}
}

var errNotExecute = errors.New("a capability goes to /v1/execute")

func (a v1) call(r *http.Request, caller api.Caller, s submission) reply {
	if s.Capability != "" {
		return invalid(errNotExecute)
	}
	return reply{Result: a.host.Call(r.Context(), caller, s.Proposal)}
}

func (a v1) authorize(r *http.Request, caller api.Caller, s submission) (answer reply) {
	if s.Capability != "" {
		return invalid(errNotExecute)
	}
	if caller.Key, answer = a.provenKey(r, caller, ""); caller.Key != "" {
		answer.Capability, answer.Result = a.host.Authorize(r.Context(), caller, s.Proposal)
	}
	return answer
}

func (a v1) execute(r *http.Request, caller api.Caller, s submission) (answer reply) {
	if s.Capability == "" {
		return invalid(errors.New(`"capability" is missing; /v1/authorize gives one`))
	}
	if caller.Key, answer = a.provenKey(r, caller, s.Capability); caller.Key != "" {
		answer.Result = a.host.Execute(r.Context(), caller, s.Proposal, s.Capability)
	}
	return answer
}

// provenKey returns the thumbprint of the key that signed a request's proof, or else the refusal.
func (a v1) provenKey(r *http.Request, caller api.Caller, capability string) (string, reply) {
	base := a.node.Current().Workspace.Settings.PublicURL
	if base == "" {
		base = map[bool]string{true: "http://", false: "https://"}[r.TLS == nil] + r.Host
	}
	holder, err := capabilities.CheckProof(r.Header, r.Method, base+r.URL.EscapedPath(), capability, a.node.Store.Now())
	if err == nil {
		return holder.Thumbprint, reply{}
	}
	// This is what a stolen capability looks like.
	journal := ledger.NewJournal(a.node.Ledger)
	refusal := api.Result{Status: api.Blocked, Code: api.Code(capabilities.ErrProof.Code), Message: err.Error(), CorrelationID: journal.Correlation}
	if journal.Commit(ledger.Record{
		Stage: ledger.Capability, User: caller.User, Agent: caller.Agent, Token: caller.Token, Status: refusal.Status, Code: refusal.Code,
	}) != nil {
		refusal = unchecked(a.node)
	}
	return "", reply{Result: refusal}
}

func (a v1) serve(answer endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, checked := callerIn(auth.TokenInfoFromContext(r.Context()))
		s, err := readSubmission(r)
		switch {
		case err != nil:
			send(w, invalid(err))
		case !checked:
			send(w, reply{Result: unchecked(a.node)})
		default:
			send(w, answer(r.WithContext(tracing.Continue(r.Context(), r.Header.Get("Traceparent"))), caller, s))
		}
	})
}

func readSubmission(r *http.Request) (s submission, _ error) {
	// Passing over a misspelt dry_run or key would run what should not run.
	err := json.UnmarshalRead(r.Body, &s, json.RejectUnknownMembers(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return s, fmt.Errorf("the body is not valid JSON at %.200q: %w", syntax.JSONPointer, syntax.Err)
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return s, fmt.Errorf(`%.200q is unknown or has the wrong type; the body is an object with "tool" and "input"`, semantic.JSONPointer)
	} else if err != nil {
		return s, err
	} else if s.Tool == "" {
		return s, errors.New(`"tool" is missing; every request has the whole call`)
	}
	return s, keyFrom(r.Header, &s.Proposal)
}

// keyFrom takes the idempotency key from a request's header, where it may be in quotes.
func keyFrom(header http.Header, p *api.Proposal) error {
	for _, key := range header.Values("Idempotency-Key") {
		if unquoted, err := strconv.Unquote(key); err == nil && strings.HasPrefix(key, `"`) {
			key = unquoted
		}
		if key == "" || p.IdempotencyKey != "" && p.IdempotencyKey != key {
			return errors.New("the Idempotency-Key header is empty, or the request has two different keys")
		}
		p.IdempotencyKey = key
	}
	return nil
}

// A client's library may retry on 5xx, so only a call that did nothing gets one.
var (
	httpStatuses = map[api.Status]int{
		api.Success: http.StatusOK, api.Pending: http.StatusAccepted, api.Blocked: http.StatusForbidden, api.Error: http.StatusUnprocessableEntity,
	}
	httpCodes = map[api.Code]int{
		api.InputInvalid: http.StatusBadRequest, api.ToolUnknown: http.StatusNotFound, api.IdempotencyConflict: http.StatusConflict,
		api.RateLimited: http.StatusTooManyRequests, api.HostUnavailable: http.StatusServiceUnavailable,
		api.Code(capabilities.ErrProof.Code): http.StatusUnauthorized,
	}
)

func send(w http.ResponseWriter, answer reply) {
	status := cmp.Or(httpCodes[answer.Code], httpStatuses[answer.Status])
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if answer.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(answer.RetryAfter))
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", capabilities.Challenge(capabilities.ErrProof))
	}
	// A tool's output may have names twice. The answer is written at once, as the limits count it so.
	encoded, err := json.Marshal(answer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n'))
}
