package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/author"
	"github.com/toolgate/toolgate/host/internal/config"
)

func (a *app) schemasVerb() *cobra.Command {
	return verb("schemas", "Write JSON Schemas of the YAML files, for an editor", 0, 0, func(context.Context, []string) error {
		if err := author.WriteSchemas(a.dir); err != nil {
			return err
		}
		folder := config.Path(a.dir, config.SchemasDir)
		return a.done(map[string]string{"folder": folder}, "Wrote toolgate.json, plugin.json and policy_test.json in %s.", folder)
	})
}
