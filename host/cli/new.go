package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/author"
)

func (a *app) newVerb() *cobra.Command {
	var language string
	c := verb("new NAME [--lang go|ts|js]", "Write the source of a plugin", 1, 1, func(_ context.Context, args []string) error {
		name := args[0]
		source, err := author.New(a.dir, name, language)
		if err != nil {
			return err
		}
		if a.json {
			return a.emit(struct {
				Plugin string `json:"plugin"`
				Source string `json:"source"`
			}{name, source})
		}
		a.say("Wrote %s. Build it:", source)
		a.say("  %s", a.command("build "+name))
		a.sayPermit(name)
		a.say("Call it:")
		a.say("  %s", a.command("call "+name+` --user u-1042 --input '{"text": "hello"}'`))
		a.say("Test it, in its folder:")
		a.say("  %s", map[bool]string{true: "go test", false: "npm install && npm test"}[language == "go"])
		return nil
	})
	c.Flags().StringVar(&language, "lang", "go", "the plugin's language: go, ts or js")
	_ = c.RegisterFlagCompletionFunc("lang", cobra.FixedCompletions(author.Languages, cobra.ShellCompDirectiveNoFileComp)) // The flag is there.
	return c
}
