package cli

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/author"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

type developing struct {
	serving
	// printing keeps apart what builds and calls print.
	printing sync.Mutex
}

func (a *app) devVerb() *cobra.Command {
	d := &developing{app: a}
	c := verb("dev [NAME] [--listen ADDR] [--user U]", "Serve the workspace, and build and reload whenever a file is saved", 0, 1, d.dev)
	callerFlags(c, &d.caller)
	c.Flags().StringVar(&d.listen, "listen", "", "the address, in place of listen in toolgate.yaml")
	return a.takesPlugin(c)
}

func (d *developing) dev(ctx context.Context, only []string) error {
	dir, err := workspace.Find(d.dir)
	if err != nil {
		return err
	} else if err := author.CheckSources(dir, only); err != nil {
		return err
	}
	d.caller.User, d.log = cmp.Or(d.caller.User, "u-1042"), slog.New(notes{live: true})
	watcher := author.NewWatcher(dir, only)
	d.rebuild(ctx, dir, watcher.Stale(), func() {})
	return d.withHost(ctx, node.Serving, func(h *host.Host, n *node.Node) error {
		var tasks sync.WaitGroup
		defer tasks.Wait()
		ctx, done := context.WithCancel(ctx)
		defer done()
		return d.serveHTTP(ctx, h, n, func() {
			tell(`Save a file to build and reload it. To call a tool as %s, type it here: NAME {"text": "hello"}`, d.caller.User)
			n.Warm()
			tasks.Go(func() { n.Watch(ctx, d.tellReload) })
			tasks.Go(func() { d.follow(ctx, n) })
			tasks.Go(func() { d.takeCalls(ctx, h) })
			tasks.Go(func() {
				for names := watcher.Next(ctx); names != nil; names = watcher.Next(ctx) {
					d.rebuild(ctx, dir, names, func() { d.tellReload(n.ReloadForward(ctx)) })
				}
			})
		})
	})
}

func (d *developing) tellReload(from, to string, err error) {
	if err != nil {
		d.printError(fmt.Errorf("the running version stays:\n%w", err))
	} else if from != to {
		tell("The workspace is reloaded.")
	}
}

// rebuild goes on after a failure, with the last build that worked.
func (d *developing) rebuild(ctx context.Context, dir string, names []string, reload func()) {
	for _, name := range names {
		if err := author.Build(ctx, dir, []string{name}, func(built *author.Built) error {
			reload()
			d.printing.Lock()
			defer d.printing.Unlock()
			return d.reportBuilt(built)
		}); err != nil && ctx.Err() == nil {
			d.printError(err)
		}
	}
}

// follow reads the ledger, and so shows the calls and refusals of every process in the workspace.
func (d *developing) follow(ctx context.Context, n *node.Node) {
	err := ledger.Tail(ctx, n.Store, ledger.Filter{Since: n.Store.Now()}, func(stored []byte) error {
		var r ledger.Record
		if json.Unmarshal(stored, &r) == nil && (r.Status != "" || r.Code != "") {
			tell("%s", strings.Join(strings.Fields(strings.Join([]string{
				r.Tool, "by", r.User + ":", cmp.Or(string(r.Status), "refused"), string(r.Code), r.Action, r.Target, r.Method, r.URL, r.Message, r.Detail,
			}, " ")), " "))
		}
		return nil
	}, func() error { return nil })
	if err != nil && ctx.Err() == nil {
		d.printError(err)
	}
}

func (d *developing) takeCalls(ctx context.Context, h *host.Host) {
	for lines := inputLines(); ; {
		select {
		case <-ctx.Done():
			return
		case line, open := <-lines:
			if !open {
				return
			} else if tool, input, _ := strings.Cut(line, " "); tool != "" {
				result := h.Call(ctx, d.caller, api.Proposal{Tool: tool, Input: []byte(cmp.Or(input, "{}")), OnProgress: tellProgress})
				d.printing.Lock()
				d.printResult(result, d.caller)
				_ = d.out.Flush() // The next write fails too, and ends the verb's output.
				d.printing.Unlock()
			}
		}
	}
}
