package cli

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) backupVerb() *cobra.Command {
	return verb("backup FILE|-", "Copy the store to a new file, while calls go on", 1, 1, func(ctx context.Context, args []string) error {
		file := args[0]
		return a.withState(func(s *node.State) error {
			var rows int64
			if err := a.save(ctx, file, func(to io.Writer) (err error) {
				rows, err = backup.Write(s.Store, s.Keys, to)
				return err
			}); err != nil || file == "-" {
				return err
			}
			return a.done(map[string]any{"file": file, "rows": rows}, "Wrote %d rows to %s. It does not have the root key, which a restore needs.", rows, file)
		})
	})
}

func (a *app) restoreVerb() *cobra.Command {
	var inPlace bool
	c := verb("restore FILE|- | restore --in-place", "Fill an empty store from a backup; its tokens and approvals become void", 0, 1, func(ctx context.Context, args []string) error {
		if inPlace == (len(args) > 0) {
			return errors.New("give the backup's file, or --in-place alone for a database that was put back by other means")
		}
		var content io.Reader
		if !inPlace {
			file, err := open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			// The program before it in a pipe may be asking for a passphrase.
			waited := bufio.NewReader(file)
			_, _ = waited.Peek(1)
			content = waited
		}
		return a.restore(ctx, content)
	})
	c.Flags().BoolVar(&inPlace, "in-place", false, "make a database safe that was put back by other means")
	return c
}

func (a *app) restore(ctx context.Context, content io.Reader) error {
	voided, err := node.Restore(a.dir, a.options(node.Looking), content)
	if err != nil {
		return errors.Join(err, errors.New("nothing was restored"))
	}
	if err := a.withHost(ctx, node.Looking, func(h *host.Host, _ *node.Node) error { return h.Reload(ctx) }); err != nil {
		tell(`warning: no call runs until "toolgate reload" accepts the workspace:`)
		a.printError(err)
	}
	if a.json {
		return a.emit(voided)
	}
	a.say("The store is restored. Tokens revoked: %d. Approvals withdrawn: %d.", voided.Tokens, voided.Approvals)
	a.say("Make new tokens with %s", a.command("token create"))
	return nil
}
