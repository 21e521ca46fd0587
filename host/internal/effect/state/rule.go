package state

import (
	"cmp"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/registry"
)

const defaultQuota = 1 << 20

// A Rule is a state grant from the settings.
type Rule struct {
	tools []string
	grant capabilities.StateGrant
}

// NewRule returns a plugin's rule.
func NewRule(plugin string, source config.StateRule) Rule {
	return Rule{source.Tools, capabilities.StateGrant{Plugin: plugin, Quota: cmp.Or(int(source.Quota), defaultQuota)}}
}

// For implements grant.Rule. A read tool cannot change the state.
func (r Rule) For(tool *registry.Tool) grant.Rule {
	if !grant.Covers(r.tools, tool) {
		return nil
	}
	r.grant.Write = tool.Effect != api.Read
	return r
}

// Reach implements grant.Rule.
func (r Rule) Reach() grant.Reach {
	if r.grant.Write {
		return grant.Keeps
	}
	return grant.Reads
}

// Templates implements grant.Rule.
func (Rule) Templates() []config.Template { return nil }

// Grant implements grant.Rule.
func (r Rule) Grant(_ grant.Values, to *capabilities.Grants) error {
	to.State = &r.grant
	return nil
}
