package host

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/usage"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// audience is whom the host's capabilities are for.
const audience = "toolgate:sandbox"

// Limits on the parts of a proposal around its input.
const (
	maxLabel     = 256
	maxRationale = 8 << 10
)

// read finds the tool, and parses the arguments and the resources that they name.
func (c *call) read(ctx context.Context) error {
	if err := c.checkEnvelope(); err != nil {
		return stopf(api.InputInvalid, "%v", err)
	}
	c.journal.Run = c.Secrets.ScrubText(c.proposal.RunID)
	if err := c.Revoked(callerSubjects(c.caller)...); err != nil {
		return err
	}
	var known bool
	if c.tool, known = c.Workspace.Tools[c.proposal.Tool]; !known {
		// With no facts there is no suggestion, and the answer is the same.
		names, _ := visible(ctx, c.Version, c.caller, slices.Collect(maps.Keys(c.Workspace.Tools)))
		name := c.safe(c.proposal.Tool, maxLabel)
		return stopf(api.ToolUnknown, "there is no tool %q%s", name, config.Suggest(name, slices.Values(names)))
	}
	arguments, err := c.tool.Arguments(c.proposal.Input)
	if err == nil && c.Secrets.In(arguments.Canonical) {
		err = errors.New("the input holds one of the host's secrets; leave it out, as the host adds secrets itself")
	}
	if err == nil {
		c.arguments = arguments
		c.resources, err = c.tool.Resources(arguments)
	}
	if err == nil {
		c.charges, err = usage.ChargesOf(c.tool.Counters, c.Workspace.Settings.Usage, arguments.Lookup)
	}
	if err != nil {
		return c.invalid(ctx, err)
	}
	c.write, c.limits = c.identifyWrite(c.keyDigest()), usage.LimitsOf(c.tool.Rates, c.caller, c.tool.Name)
	return nil
}

func (c *call) checkEnvelope() error {
	p := c.proposal
	for _, label := range []string{p.IdempotencyKey, p.ID, p.RunID, p.Model} {
		if len(label) > maxLabel || strings.ContainsFunc(label, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
			return errors.New("an idempotency key, id, run id or model name is at most 256 bytes of printable text")
		}
	}
	if len(p.Rationale) > maxRationale {
		return errors.New("a rationale is at most 8 KiB")
	}
	return identity.Check(c.caller)
}

// invalid explains bad input, but only to a caller who may know of the tool.
func (c *call) invalid(ctx context.Context, cause error) error {
	switch names, err := visible(ctx, c.Version, c.caller, []string{c.tool.Name}); {
	case err != nil:
		return c.adopt(policy.FactsUnavailable(err))
	case len(names) == 0:
		return c.adopt(policy.Decision{Outcome: api.Deny, Detail: "no call of this tool is permitted to this caller, and the input is invalid too"})
	}
	return stopf(api.InputInvalid, "%v", cause)
}

// decide reads the facts and evaluates policy. A repeat after approval comes this way again.
func (c *call) decide(ctx context.Context) (err error) {
	c.stage = ledger.Decision
	c.facts, err = factsFor(ctx, c.Version, c.caller, func() []cedar.EntityUID { return c.Workspace.Policy.Roots(c.caller, c.tool.Name, c.resources) })
	if err == nil {
		c.gives, err = c.Workspace.Policy.LabelsOf(c.resources, c.facts)
	}
	if err != nil {
		return c.adopt(policy.FactsUnavailable(err))
	}
	if err := c.recall(); err != nil {
		return err
	}
	decision, err := c.evaluate(c.history)
	if err != nil {
		return c.invalid(ctx, err)
	}
	return c.adopt(decision)
}

func (c *call) evaluate(history policy.History) (policy.Decision, error) {
	return c.Workspace.Policy.Decide(policy.Request{
		Caller: c.caller, Tool: c.tool.Name, Resources: c.resources, Input: c.arguments.Values, Now: c.began, Facts: c.facts, History: history,
	})
}

// adopt makes a decision the call's own, and stops the call if it blocks.
func (c *call) adopt(decision policy.Decision) error {
	c.decision, c.result.Outcome, c.result.Reasons = decision, decision.Outcome, nil
	for _, rule := range decision.Rules {
		c.result.Reasons = append(c.result.Reasons, api.Reason{ID: rule.ID, Text: rule.Text})
	}
	switch decision.Outcome {
	case api.Deny:
		return &stop{code: api.PolicyDenied, message: "policy does not allow this call", detail: decision.Detail}
	case api.Defer:
		return &stop{code: api.PolicyDeferred, message: "policy cannot allow this call yet; it may be tried later", detail: decision.Detail}
	}
	return nil
}

// narrow settles which module will run, and fills in the grants' templates.
func (c *call) narrow(context.Context) (err error) {
	if err := cmp.Or(c.Revoked(toolSubjects(c.tool)...), c.findModule()); err != nil {
		return err
	}
	c.grants, err = c.tool.Grants(c.arguments, c.caller.User, c.resources, c.facts)
	if missing, ok := errors.AsType[*workspace.MissingFactError](err); ok {
		return c.adopt(missing.Decision())
	} else if err != nil {
		return stopf(api.InputInvalid, "%v", err)
	}
	return nil
}

func (c *call) findModule() (err error) {
	if c.plugin, err = c.tool.From.Runnable(); err != nil {
		return stopf(api.HostUnavailable, "%v", err)
	}
	return nil
}

// binding is what the call's capability must be tied to, as the host finds it now.
func (c *call) binding() capabilities.Binding {
	b := capabilities.Binding{
		Issuer:    c.PublicURL(),
		Audience:  audience,
		User:      c.caller.User,
		Actor:     capabilities.Actor{Agent: c.caller.Agent},
		Tool:      c.tool.Name,
		Resources: c.resourceNames(),
		Arguments: c.arguments.Digest,
		Module:    c.plugin.Digest,
		Policy:    c.Workspace.Policy.Digest,
		Version:   c.Workspace.Version,
		Holder:    capabilities.Holder{Thumbprint: cmp.Or(c.caller.Key, c.Prover.Holder.Thumbprint)},
	}
	if slices.Contains(c.caller.Scopes, c.tool.Scope) {
		b.Scope = c.tool.Scope
	}
	return b
}

func (c *call) resourceNames() (names []string) {
	for _, resource := range c.resources {
		names = append(names, resource.String())
	}
	return names
}

// issue records the decision, and signs the call's capability.
func (c *call) issue() (string, error) {
	now := c.Store.Now()
	claims := &capabilities.Claims{
		Binding:        c.binding(),
		ID:             ledger.NewID(),
		NotBefore:      now.Unix(),
		Expires:        now.Add(capabilities.Lifetime).Unix(),
		Correlation:    c.journal.Correlation,
		Outcome:        string(c.result.Outcome),
		Grants:         c.grants,
		Token:          c.caller.Token,
		IdempotencyKey: c.keyDigest(),
	}
	for _, reason := range c.result.Reasons {
		claims.Reasons = append(claims.Reasons, capabilities.Reason(reason))
	}
	if c.approval != "" {
		claims.Approvals = []string{c.approval}
	}
	capability, err := c.ring.Issuer(now).Issue(claims)
	if err != nil {
		return "", err
	}
	c.introduce()
	c.journal.Add(c.decisionRecord())
	c.journal.Add(c.capabilityRecord(claims))
	c.stage = ""
	return capability, nil
}
