package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/rollout"
)

func (a *app) reloadVerb() *cobra.Command {
	return verb("reload", "Check the workspace, and switch every process to it", 0, 0, func(ctx context.Context, _ []string) error {
		var from, to string
		var nodes []rollout.Report
		if err := a.withHost(ctx, node.Looking, func(_ *host.Host, n *node.Node) (err error) {
			if from, to, err = n.Reload(ctx); err == nil {
				nodes, err = rollout.Await(ctx, n.Store, to)
			}
			return err
		}); err != nil && to == "" {
			return errors.Join(err, errors.New("the reload is refused, and the running version stays"))
		} else if err != nil {
			tell("warning: the nodes could not be listed: %v", err)
		}
		if a.json {
			return a.emit(struct {
				Version string           `json:"version"`
				Changed bool             `json:"changed"`
				Nodes   []rollout.Report `json:"nodes"`
			}{to, from != to, nodes})
		}
		a.say("Version %s is %s.", to, map[bool]string{true: "active now", false: "already active"}[from != to])
		for _, n := range nodes {
			a.say("  %s", standingOf(n, to))
		}
		return nil
	})
}

func standingOf(n rollout.Report, active string) string {
	switch {
	case n.Version != active:
		return n.Name + " has not answered; it runs no call until it follows"
	case n.Problem != "":
		return n.Name + " defers its calls: " + strings.ReplaceAll(n.Problem, "\n", "; ")
	}
	return n.Name + " follows it"
}
