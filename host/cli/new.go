package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/author"
	"github.com/toolgate/toolgate/host/internal/config"
)

func (a *app) newVerb() *cobra.Command {
	var language string
	c := verb("new NAME", "Write the source of a plugin", 1, 1, func(_ context.Context, args []string) error {
		name := args[0]
		if language != "go" {
			return fmt.Errorf("there is no SDK for %q; use --lang go", language)
		}
		if err := author.New(a.dir, name); err != nil {
			return err
		}
		source := filepath.Join(a.dir, config.PluginsDir, name, "main.go")
		if a.json {
			return a.emit(struct {
				Plugin string `json:"plugin"`
				Source string `json:"source"`
			}{name, source})
		}
		a.say("Wrote %s. Build it:", source)
		a.say("  %s", a.command("build "+name))
		a.say("Permit it, in %s:", filepath.Join(a.dir, "policies", name+".cedar"))
		a.say(`  permit (principal == User::"u-1042", action in Action::"plugin:%s", resource);`, name)
		a.say("Call it:")
		a.say("  %s", a.command("call "+name+` --user u-1042 --input '{"text": "hello"}'`))
		return nil
	})
	c.Flags().StringVar(&language, "lang", "go", "the plugin's language")
	return c
}
