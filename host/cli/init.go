package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/author"
)

func (a *app) initVerb() *cobra.Command {
	return verb("init", "Write and build a starter workspace", 0, 0, func(ctx context.Context, _ []string) error {
		if err := author.Init(ctx, a.dir); err != nil {
			return err
		}
		left, err := author.CopyPrebuilt(a.dir, a.reportBuilt)
		if err == nil && left != nil {
			err = a.build(ctx, left)
		}
		if err != nil || a.json {
			return err
		}
		a.say("")
		a.say("The workspace is ready. Send a message, and read it:")
		a.say("  %s", a.command(`call notification_send --user u-1042 --input '{"recipient": "desk@corp.example", "template": "welcome"}'`))
		a.say("  %s", a.command("inbox"))
		a.say("A recipient at partner.example needs your approval, and one at blocked.example is denied.")
		a.say("Search the sample inventory:")
		a.say("  %s", a.command(`call inventory_search --user u-1042 --input '{"category": "Electronics"}'`))
		a.say("The github and incident plugins each need a secret first; toolgate.yaml names them.")
		return nil
	})
}
