package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/install"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) toolsVerb() *cobra.Command {
	var caller api.Caller
	c := verb("tools [--user U [--agent A] [--scope S]]", "List every tool, or those that a user is shown", 0, 0, func(ctx context.Context, _ []string) error {
		if caller.User == "" && (caller.Agent != "" || caller.Scopes != nil) {
			return errNoUser
		}
		return a.withHost(ctx, node.Looking, func(h *host.Host, n *node.Node) (err error) {
			var tools []api.Tool
			if caller.User != "" {
				if tools, err = h.Tools(ctx, caller); err != nil {
					return err
				}
			} else {
				v := n.Current()
				for _, name := range slices.Sorted(maps.Keys(v.Workspace.Tools)) {
					tools = append(tools, v.Workspace.Tools[name].Tool.Tool)
				}
				v.WarnOfSecrets()
				tellUnmetNeeds(v.Workspace)
			}
			return list(a, tools, "TOOL PLUGIN EFFECT EGRESS DESCRIPTION", func(t api.Tool) []string {
				summary, _, _ := strings.Cut(t.Description, "\n")
				return []string{t.Name, t.Plugin, string(t.Effect), map[bool]string{true: "yes", false: "no"}[t.Egress], summary}
			})
		})
	})
	callerFlags(c, &caller)
	return c
}

// tellUnmetNeeds shows what a plugin asks for, while it has no grant of that kind.
func tellUnmetNeeds(w *workspace.Workspace) {
	for _, plugin := range w.Plugins {
		settings := w.Settings.Plugins[plugin.Name]
		for _, offer := range install.Offers(plugin.Manifest, settings) {
			if offer.Kind() == "state" || settings.Place.JSON(offer.Kind()) == nil {
				tell("note: plugin %s has no %s grant, and asks for %s", plugin.Name, offer.Kind(), offer.Text)
			}
		}
	}
}
