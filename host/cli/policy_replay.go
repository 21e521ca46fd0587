package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workbench"
)

// overLedger returns a verb that goes through the calls which its flags choose.
func overLedger(use, short string, run func(context.Context, workbench.Span) error) *cobra.Command {
	var span workbench.Span
	c := verb(use+" [--since TIME] [--until TIME] [--user U] [--tool T] [--dry-runs|--real]", short, 0, 0, func(ctx context.Context, _ []string) error {
		if err := checkSpan(span.Since, span.Until); err != nil {
			return err
		}
		span.Progress = progress()
		return run(ctx, span)
	})
	spanFlags(c, &span.Since, &span.Until)
	c.Flags().StringVar(&span.User, "user", "", "only this user's calls")
	c.Flags().StringVar(&span.Tool, "tool", "", "only this tool's calls")
	c.Flags().BoolVar(&span.DryRuns, "dry-runs", false, "only dry runs")
	c.Flags().BoolVar(&span.Real, "real", false, "no dry runs")
	c.MarkFlagsMutuallyExclusive("dry-runs", "real")
	return c
}

// progress rewrites one line on a terminal, and otherwise adds one now and then.
func progress() func(done, all int64) {
	live, last, shown := term.IsTerminal(int(os.Stderr.Fd())), time.Now(), false
	every := map[bool]time.Duration{true: 200 * time.Millisecond, false: 5 * time.Second}[live]
	return func(done, all int64) {
		switch {
		case done == all && live && shown:
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		case done < all && time.Since(last) >= every:
			last, shown = time.Now(), true
			fmt.Fprintf(os.Stderr, "%d%%: %d of %d records%s", 100*done/all, done, all, map[bool]string{true: "\r", false: "\n"}[live])
		}
	}
}

func (a *app) policyReplay() *cobra.Command {
	var all, exitCode bool
	c := overLedger("replay [--all] [--exit-code]", "Show which recorded calls would get another outcome", func(ctx context.Context, span workbench.Span) error {
		return a.withBench(ctx, func(b workbench.Bench, n *node.Node) error {
			total, err := b.Replay(ctx, n.Store, span, func(change workbench.Change) error {
				if a.json {
					return a.emit(change)
				}
				return nil
			})
			if exitCode && len(total.Groups) > 0 {
				a.exit = exitError
			}
			switch {
			case err != nil:
				return err
			case total.Calls == 0:
				a.exit = exitError
				return errors.New("the ledger has no such calls, so nothing was tried" + map[bool]string{true: config.Suggest(span.Tool, maps.Keys(b.Tools))}[b.Tools[span.Tool] == nil])
			case a.json:
				return a.emit(map[string]any{"summary": total})
			}
			return a.printReplayed(n, total, map[bool]int{true: math.MaxInt, false: 5}[all])
		})
	})
	c.Flags().BoolVar(&all, "all", false, "list every call of each group, and not the first five")
	c.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if a call would change, or cannot be judged")
	return c
}

func (a *app) printReplayed(n *node.Node, total *workbench.Replayed, most int) error {
	for _, g := range total.Groups {
		if g.To == workbench.Unknown {
			a.say("%s %s: %s cannot be judged (recorded: %s)", g.Rule, g.Cause, count(g.Calls, "call"), g.From)
		} else {
			a.say("%s %s: %s from %s to %s%s", g.Rule, g.Cause, count(g.Calls, "call"), g.From, g.To, map[bool]string{true: " (LOOSER)"}[g.Loosens()])
		}
		if err := g.Changes(n.Store, most, func(c workbench.Change) {
			a.say("  %s  %s  %s by %s through %s%s  %.100s", c.Correlation, moment(c.Time), c.Tool, c.User, c.Agent, map[bool]string{true: " (dry run)"}[c.DryRun], string(c.Input))
		}); err != nil {
			return err
		}
		if g.Calls > most {
			a.say("  and %d more; --all lists them", g.Calls-most)
		}
	}
	a.say("Of %s, %d would change, %d would not, %d cannot be judged, and %d never reached a rule.",
		count(total.Calls, "call"), total.Changed, total.Unchanged, total.Unknown, total.Skipped)
	return nil
}
