package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/install"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) removeVerb() *cobra.Command {
	return a.takesPlugin(verb("remove NAME", "Take a plugin out of the workspace, and turn its grants into comments", 1, 1, func(_ context.Context, args []string) error {
		dir, err := workspace.Find(a.dir)
		if err != nil {
			return err
		}
		removed, err := install.Remove(dir, args[0])
		if err != nil {
			return err
		}
		if removed.Note != "" {
			tell("warning: %s", removed.Note)
		}
		if removed.Kept != "" {
			return a.done(removed, "Removed %s. Its files are in %s.", removed.Plugin, removed.Kept)
		}
		return a.done(removed, "Removed %s.", removed.Plugin)
	}))
}
