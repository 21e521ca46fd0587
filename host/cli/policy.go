package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workbench"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) policyVerb() *cobra.Command {
	verbs := []*cobra.Command{
		verb("check", "Find what is wrong or suspect in the policies", 0, 0, a.policyCheck),
		a.policyTest(), a.policyExplain(), a.policyReplay(),
		verb("schema", "Print the Cedar schema of the workspace", 0, 0, a.policySchema),
	}
	for _, c := range verbs {
		a.policiesFlag(c)
		c.Use += " [--policies FOLDER]"
	}
	return group("policy", "Write, prove and roll out policies, without running a tool", append(verbs, a.policyReport())...)
}

// A folder is a flag that must not be empty, or a variable that is unset would pass for the workspace's own policies.
type folder string

func (*folder) Type() string     { return "folder" }
func (f *folder) String() string { return string(*f) }

func (f *folder) Set(name string) error {
	if *f = folder(name); name == "" {
		return errors.New("name a folder")
	}
	return nil
}

func (a *app) policiesFlag(c *cobra.Command) {
	c.Flags().Var(&a.policies, "policies", "candidate policies, in place of the workspace's")
}

func (a *app) candidates() string {
	if a.policies == "" {
		return ""
	}
	return a.inWorkspace(string(a.policies))
}

// inWorkspace names a file from the command line as the workspace would.
func (a *app) inWorkspace(name string) string {
	dir, _ := filepath.Abs(a.dir)
	name, _ = filepath.Abs(name)
	if inside, err := filepath.Rel(dir, name); err == nil && filepath.IsLocal(inside) {
		name = inside
	}
	return filepath.ToSlash(name)
}

// readWorkspace opens no store. It returns nil once it has printed the faults.
func (a *app) readWorkspace() (dir string, _ *workspace.Workspace, err error) {
	if dir, err = workspace.Find(a.dir); err != nil {
		return "", nil, err
	}
	report := &config.Report{}
	w := workspace.Read(dir, a.candidates(), report)
	return dir, w, a.tellFindings(dir, report)
}

func (a *app) tellFindings(dir string, report *config.Report) error {
	for _, f := range workbench.Findings(dir, report) {
		printFinding(tell, f)
	}
	if report.Err() != nil {
		return errors.New("these files cannot be used")
	}
	return nil
}

// withBench also has the store, and the facts of resolvers.
func (a *app) withBench(ctx context.Context, use func(workbench.Bench, *node.Node) error) error {
	a.log = slog.New(slog.DiscardHandler) // Its warnings are for check to give.
	return a.withHost(ctx, node.Looking, func(_ *host.Host, n *node.Node) error {
		v := n.Current()
		bench := workbench.Bench{Workspace: v.Workspace, Facts: func(roots func() []types.EntityUID) (types.EntityGetter, error) { return v.Facts(ctx, roots) }}
		return use(bench.Caching(), n)
	})
}

func printFinding(say func(string, ...any), f workbench.Finding) {
	place := config.Place{File: f.File, Line: f.Line, Column: f.Column}.String()
	for i, line := range strings.Split(f.Message, "\n") {
		if i == 0 {
			line = strings.TrimPrefix(place+": "+f.Severity+": "+line, ": ")
		}
		say("%s", line)
	}
	if f.Excerpt != "" && f.Severity != workbench.Note {
		before := len([]rune(visible(string([]rune(f.Excerpt)[:f.Caret]), "")))
		say("%5d | %s", f.Line, f.Excerpt)
		say("      | %s^", strings.Repeat(" ", before))
	}
}

func (a *app) policyCheck(context.Context, []string) error {
	dir, err := workspace.Find(a.dir)
	if err != nil {
		return err
	}
	w, findings := workbench.Check(dir, a.candidates())
	counts := map[string]int{}
	for _, f := range findings {
		if counts[f.Severity]++; !a.json {
			printFinding(a.say, f)
		} else if err := a.emit(f); err != nil {
			return err
		}
	}
	if counts[workbench.Error] > 0 {
		a.exit = exitUsage
	} else if counts[workbench.Warning] > 0 {
		a.exit = exitError
	}
	summary := fmt.Sprintf("%s, %s, %s.", count(counts[workbench.Error], "error"), count(counts[workbench.Warning], "warning"), count(counts[workbench.Note], "note"))
	if w != nil {
		summary = fmt.Sprintf("%s for %s: %s", count(len(w.Policy.Rules()), "rule"), count(len(w.Tools), "tool"), summary)
	}
	if !a.json {
		a.say("%s", summary)
	}
	return nil
}

func (a *app) policySchema(context.Context, []string) error {
	_, w, err := a.readWorkspace()
	if err != nil {
		return err
	}
	if a.json {
		return a.emit(w.Policy.Schema())
	}
	text, err := w.Policy.Schema().MarshalCedar()
	_, _ = a.out.Write(text) // Cedar escapes what it quotes.
	return err
}
