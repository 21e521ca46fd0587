package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/author"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) buildVerb() *cobra.Command {
	return a.takesPlugin(verb("build [NAME]", "Build one plugin from its source, or all of them", 0, 1, a.build))
}

func (a *app) build(ctx context.Context, names []string) error {
	dir, err := workspace.Find(a.dir)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		if names = author.Sources(dir); len(names) == 0 {
			return errors.New(`no plugin here has source; start one with "toolgate new NAME"`)
		}
	}
	if err := author.Build(ctx, dir, names, a.reportBuilt); err != nil {
		return err
	}
	if _, err := workspace.Load(dir); err != nil {
		tell("warning: the workspace does not load now:")
		a.printError(err)
	}
	return nil
}

func (a *app) reportBuilt(built *author.Built) (err error) {
	if !built.Snapshot {
		tell("warning: with this release of Go, %s starts anew for each call, which is slower; Go 1.27 avoids that", built.Plugin)
	}
	if built.Kept != "" {
		tell("note: the build replaced a manifest that it had not written; that one is now %s", built.Kept)
	}
	if a.json {
		err = a.emit(built)
	} else {
		a.say("Built %s (%s): %s", built.Plugin, humanize.IBytes(uint64(built.Bytes)), strings.Join(built.Tools, ", "))
	}
	return errors.Join(err, a.out.Flush())
}
