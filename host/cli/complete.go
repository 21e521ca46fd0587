package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/workspace"
)

// completes has the shell offer some names for a verb's first argument.
func completes(c *cobra.Command, names func() []string) *cobra.Command {
	c.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return slices.DeleteFunc(names(), func(name string) bool { return !shellWord.MatchString(name) }), cobra.ShellCompDirectiveNoFileComp
	}
	return c
}

func (a *app) takesPlugin(c *cobra.Command) *cobra.Command {
	return completes(c, func() []string { return workspace.PluginNames(a.dir) })
}

func (a *app) takesTool(c *cobra.Command) *cobra.Command {
	return completes(c, func() []string {
		if w, err := workspace.Load(a.dir); err == nil {
			return slices.Sorted(maps.Keys(w.Tools))
		}
		return nil
	})
}
