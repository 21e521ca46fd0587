package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/store"
)

// verify checks a capability against the call, and spends nothing.
func (c *call) verify(capability string) func(context.Context) error {
	return func(context.Context) (err error) {
		c.stage = ledger.Capability
		if err := c.findModule(); err != nil {
			return err
		}
		if c.claims, err = c.ring.Verifier.Verify(capability, c.binding(), c.Store.Now()); err != nil {
			return err
		}
		c.journal.Correlation, c.introduced = c.claims.Correlation, true
		if err := c.standing(); err != nil || !c.presented {
			return err
		}
		if key := c.claims.IdempotencyKey; key != "" {
			if given := c.keyDigest(); given != "" && given != key {
				return stopf(api.IdempotencyConflict, "the capability was issued under another idempotency key")
			}
			c.write = c.identifyWrite(key)
		}
		return once.CheckUnspent(c.Store, c.claims)
	}
}

// confirm holds a capability that has been outside the host to the decision that was just made. It asks nobody.
func (c *call) confirm(ctx context.Context) error {
	if len(c.claims.Approvals) > 0 {
		c.approval = c.claims.Approvals[0]
	}
	issued, issuedErr := json.Marshal(c.claims.Grants)
	granted, err := json.Marshal(c.grants)
	if err := errors.Join(issuedErr, err); err != nil {
		return err
	} else if !bytes.Equal(issued, granted) {
		return stopf(api.Outdated, "the facts in the capability's grants have changed; authorize the call again")
	}
	if needed := slotsFor(c.decision); len(needed) > 0 {
		outdated := stopf(api.Outdated, "policy now asks for %s; authorize the call again", approval.Awaited(needed, c.caller.User))
		if c.approval == "" {
			return outdated
		}
		request, err := approval.Get(c.Store, c.approval)
		if err != nil {
			return err
		}
		member, err := membership(ctx, c.Version, request.Approvers())
		if err != nil {
			return c.adopt(policy.FactsUnavailable(err))
		} else if !request.Covers(needed, member) || len(request.Unanswered(needed)) > 0 {
			return outdated
		}
	}
	c.journal.Add(c.decisionRecord())
	return nil
}

// redeem queues the spending of the verified capability. The journal is committed before anything leaves
// the sandbox, so a call with no effect, under a capability that nobody else has seen, needs only one commit.
func (c *call) redeem(context.Context) error {
	c.stage, c.id = ledger.Capability, ledger.NewID()
	if c.write != nil {
		c.write.Attempt = c.id
	}
	c.journal.With(c.spend)
	c.journal.After(func() { c.spent = true })

	// Another call could hold the same authority, a limit may keep it from running, or it could expire before the commit.
	// A write with no key is held only while it runs, so a duplicate must find it from its start.
	if c.presented || len(c.claims.Approvals) > 0 || c.write != nil && c.write.Keyless() || c.limits != nil || c.plugin.Limits.Timeout > capabilities.Lifetime/4 {
		return c.journal.Commit()
	}
	return nil
}

// spend uses up the capability, its approvals, the write's key and the budget, all or none.
func (c *call) spend(tx *store.Tx) error {
	spend := once.SpendUnseen
	if c.presented {
		spend = once.Spend
	}
	if err := spend(tx, c.claims); err != nil {
		return err
	}
	for _, id := range c.claims.Approvals {
		if err := approval.Spend(tx, id); err != nil {
			return err
		}
	}
	within := c.plugin.Limits.Timeout + capabilities.Lifetime
	if c.write != nil {
		if err := c.write.Begin(tx, c.claims.Correlation, within); err != nil {
			return err
		}
	}
	if err := c.limits.Enter(tx, c.id, within); err != nil {
		return err
	}
	return c.reserve(tx)
}

// delegate implements egress.Delegate. The service learns whom and what the call is for, and none of its grants.
func (c *call) delegate(r *http.Request, origin string, body []byte) (string, error) {
	ring, err := c.Ring()
	if err != nil {
		return "", &grant.Fault{Told: "the host's signing key is unavailable", Cause: err}
	}
	now := c.Store.Now()
	claims := &capabilities.Claims{
		Binding: c.claims.Binding, ID: ledger.NewID(), Correlation: c.claims.Correlation, Outcome: string(c.decision.Outcome), Approvals: c.claims.Approvals,
		// The service has a clock of its own.
		NotBefore: now.Add(-capabilities.Skew).Unix(), Expires: now.Add(capabilities.Lifetime).Unix(),
		Request: capabilities.RequestDigest(r.URL.RawQuery, body),
	}
	claims.Audience, claims.Holder = origin, c.Prover.Holder
	capability, issueErr := ring.Issuer(now).Issue(claims)
	proof, err := c.Prover.Prove(r.Method, r.URL.String(), capability, now)
	r.Header.Set("Authorization", capabilities.ProofHeader+" "+capability)
	r.Header.Set(capabilities.ProofHeader, proof)
	return claims.ID, errors.Join(issueErr, err)
}
