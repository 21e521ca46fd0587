package host

import (
	"cmp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func callerSubjects(caller api.Caller) []revoke.Subject {
	return []revoke.Subject{{Kind: revoke.User, Name: caller.User}, {Kind: revoke.Agent, Name: caller.Agent}, {Kind: revoke.Token, Name: caller.Token}}
}

func toolSubjects(tool *workspace.Tool) []revoke.Subject {
	return []revoke.Subject{{Kind: revoke.Tool, Name: tool.Name}, {Kind: revoke.Plugin, Name: tool.Plugin}}
}

// standing fails once the capability is revoked, or anything that it rests on.
func (c *call) standing() error {
	return cmp.Or(c.Revoked(callerSubjects(c.caller)...), c.Revoked(toolSubjects(c.tool)...),
		c.Revoked(revoke.Subject{Kind: revoke.Capability, Name: c.claims.ID}, revoke.Subject{Kind: revoke.Token, Name: c.claims.Token}))
}
