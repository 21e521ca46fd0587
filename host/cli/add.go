package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

type adding struct {
	*app
	request install.Request
	accept  string
	plan    *install.Plan
}

func (a *app) addVerb() *cobra.Command {
	s := &adding{app: a}
	c := verb("add SOURCE [--name NAME] [--key FILE] [--accept ID]", "Install or update a plugin from a folder, a .wasm file, an Extism manifest or a registry", 1, 1, s.add)
	c.Flags().StringVar(&s.request.Name, "name", "", "what to call the plugin here")
	c.Flags().StringVar(&s.request.Key, "key", "", "a public key that must have signed it, in place of trusted_keys in toolgate.yaml")
	c.Flags().StringVar(&s.accept, "accept", "", "take the update that was shown with this id, and ask nothing")
	return c
}

func (s *adding) add(ctx context.Context, args []string) (err error) {
	s.request.Source, s.request.Progress = args[0], progressBar
	if s.request.Dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if _, err := os.Stat(s.dir); err != nil {
		return fmt.Errorf("%w; make the folder, or name a workspace with --dir", err)
	}
	if s.plan, err = install.Prepare(ctx, s.request); err != nil {
		return err
	}
	p := s.plan
	if !s.json {
		s.show()
	}
	switch {
	case s.accept != "" && s.accept != p.ID:
		return fmt.Errorf("this is not what was shown as %s, so nothing was changed; it is %s", s.accept, p.ID)
	case s.accept != "":
	case onTerminal() && !s.json:
		if err := s.confirm(ctx); err != nil {
			return err
		}
	case p.Changes != nil || p.Inherits:
		s.exit = exitPending
		return s.done(outcome{"pending", p}, "Nothing was changed. To accept this, run it again in a terminal, or with --accept %s", p.ID)
	}
	if ctx.Err() != nil {
		return errDeclined
	}
	w, err := p.Apply()
	if err != nil {
		return err
	}
	return s.report(w)
}

type outcome struct {
	Status        string `json:"status"`
	*install.Plan `json:",embed"`
}

func (s *adding) show() {
	p := s.plan
	s.say("%s, from %s", strings.TrimSpace(p.Plugin+" "+p.Version), p.Origin())
	if p.Signer != "" {
		s.say("It is signed by %s.", p.Signer)
	} else if p.Digest != "" {
		s.say("No trusted key has signed it, so it is taken by its digest alone.")
	}
	s.say("Tools:")
	for _, tool := range p.Tools {
		s.say("  %s%s, as %s: %s", tool.Name, map[bool]string{true: fmt.Sprintf(" (its %q)", tool.Original)}[tool.Original != ""], tool.Effect, tool.Description)
	}
	var asked []string
	for _, offer := range p.Offers {
		asked = append(asked, offer.Text)
	}
	s.section("It asks for:", asked)
	s.section("It would have what "+config.SettingsFile+" says under its names already:", p.Has)
	s.section("This config goes into "+config.SettingsFile+" as text; for a credential, write {secret: NAME} there:", p.Config)
	s.section("Notes:", p.Notes)
	if p.Update {
		s.say("%s", map[bool]string{true: "It is the same as the one that is installed.", false: "Changes from the one that is installed:"}[p.Changes == nil])
	}
	for _, change := range p.Changes {
		s.say("  %s", change.What)
		for _, side := range [][2]string{{"-", change.Before}, {"+", change.After}} {
			if side[1] != "" {
				s.say("    %s %s", side[0], side[1])
			}
		}
	}
}

func (s *adding) section(heading string, lines []string) {
	if lines != nil {
		s.say("%s", heading)
	}
	for _, line := range lines {
		s.say("  %s", line)
	}
}

var errDeclined = errors.New("nothing was changed")

func (s *adding) confirm(ctx context.Context) error {
	p, operator := s.plan, s.converse(ctx)
	if p.Changes != nil && !operator.agrees("Replace the one that is installed?") || !p.Update && !operator.agrees("Add it?") {
		return cmp.Or(operator.err, errDeclined)
	}
	for _, tool := range p.Tools {
		if !tool.Settled || p.Changes == nil {
			claim := map[bool]string{true: " Its author says " + string(tool.Claimed) + "."}[tool.Claimed != ""]
			tool.Effect = api.Effect(operator.chooses("What may "+tool.Name+" do?"+claim, string(tool.Effect), string(api.Read), string(api.Write), string(api.Destructive)))
		}
	}
	for _, offer := range p.Offers {
		if !operator.agrees("Grant " + offer.Text + "?") {
			continue
		}
		if offer.Answer = "yes"; offer.Question != "" {
			offer.Answer = operator.answers(offer.Question)
		}
	}
	return operator.err
}

func (s *adding) report(w *workspace.Workspace) error {
	p := s.plan
	if s.json {
		return s.emit(outcome{"installed", p})
	}
	var tools []string
	for _, name := range slices.Sorted(maps.Keys(w.Tools)) {
		if tool := w.Tools[name]; tool.Plugin == p.Plugin {
			tools = append(tools, fmt.Sprintf("%s (%s)", name, tool.Effect))
		}
	}
	s.say("Installed %s: %s", p.Plugin, strings.Join(tools, ", "))
	if cmp.Or(w.Settings.Plugins[p.Plugin].Isolation, p.Isolation) == config.InWorker {
		s.say("It runs in a process of its own (isolation: process).")
	}
	if slices.ContainsFunc(p.Offers, func(offer *install.Offer) bool { return offer.Answer == "" }) {
		s.say("It was not granted all that it asks for. Run this again in a terminal, or write grants in %s.", config.SettingsFile)
	}
	if !p.Update {
		s.sayPermit(p.Plugin)
	}
	s.say("A running server takes it up after: %s", s.command("reload"))
	return nil
}

func (a *app) sayPermit(plugin string) {
	a.say("Permit it, in %s:", filepath.Join(a.dir, workspace.PoliciesDir, plugin+".cedar"))
	a.say(`  permit (principal == User::"u-1042", action in Action::"plugin:%s", resource);`, plugin)
}
