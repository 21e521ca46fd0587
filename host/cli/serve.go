package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/server"
)

type serving struct {
	*app
	caller                 api.Caller
	stdio, watch, dryRun   bool
	listen, metrics, level string
}

func (a *app) serveVerb() *cobra.Command {
	s := &serving{app: a}
	c := verb("serve [--listen ADDR] [--metrics ADDR] [--watch] [--dry-run] | serve --stdio --user U [--agent A] [--scope S]", "Serve the tools over MCP", 0, 0, s.serve)
	callerFlags(c, &s.caller)
	c.Flags().BoolVar(&s.stdio, "stdio", false, "serve one user on standard input and output")
	c.Flags().StringVar(&s.listen, "listen", "", "the address, in place of listen in toolgate.yaml")
	c.Flags().StringVar(&s.metrics, "metrics", "", "the address of /metrics, in place of metrics in toolgate.yaml")
	c.Flags().BoolVar(&s.watch, "watch", false, "reload when a file is saved, for development")
	c.Flags().StringVar(&s.level, "log-level", "info", "debug, which has a line for each call, info, warn or error")
	c.Flags().BoolVar(&s.dryRun, "dry-run", false, "decide and record every call, run none, and leave the active version as it is")
	a.policiesFlag(c)
	c.MarkFlagsMutuallyExclusive("stdio", "listen")
	c.MarkFlagsMutuallyExclusive("stdio", "metrics")
	return c
}

func (s *serving) serve(ctx context.Context, _ []string) error {
	server.TuneRuntime()
	var level slog.Level
	if level.UnmarshalText([]byte(s.level)) != nil {
		return errors.New("--log-level is debug, info, warn or error")
	}
	s.log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	if s.json {
		s.log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	}
	serve, role := s.serveHTTP, node.Serving
	if s.dryRun {
		role = node.Rehearsing
	}
	switch {
	case s.policies != "" && !s.dryRun:
		return errors.New("--policies is for trying candidates; add --dry-run")
	case s.stdio && s.caller.User == "":
		return errNoUser
	case s.stdio:
		if err := identity.Check(s.caller); err != nil {
			return err
		}
		serve = s.serveStdio
	case s.caller.User != "" || s.caller.Agent != "" || s.caller.Scopes != nil:
		return errors.New(`over HTTP each caller is known by a token; make one with "toolgate token create", or add --stdio`)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return s.withHost(ctx, role, func(h *host.Host, n *node.Node) error {
		server.BoundGarbage(n.Current().Workspace.Memory())
		var reloads sync.WaitGroup
		defer reloads.Wait()
		ctx, done := context.WithCancel(ctx)
		defer done()
		return serve(ctx, h, n, func() {
			if s.dryRun {
				s.log.Warn("this is a dry run: calls are decided and recorded, and none runs")
			} else {
				n.Warm()
			}
			reloads.Go(func() { s.reloadOn(ctx, n, hangups) })
			if s.watch {
				reloads.Go(func() { n.Watch(ctx, s.logReload) })
			}
		})
	})
}

func (s *serving) reloadOn(ctx context.Context, n *node.Node, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			s.logReload(n.ReloadForward(ctx))
		}
	}
}

func (s *serving) logReload(from, to string, err error) {
	if err != nil {
		s.log.Error("the reload is refused, and the running version stays", "error", err)
	} else {
		s.log.Info("reloaded", "version", to, "changed", from != to)
	}
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return (&net.ListenConfig{}).Listen(ctx, "tcp", address)
}

func (s *serving) serveStdio(ctx context.Context, h *host.Host, n *node.Node, started func()) error {
	// Each client starts a process of its own, so each takes a free port for its approval links.
	if listener, err := listen(ctx, "127.0.0.1:0"); err != nil {
		s.log.Warn("approval links will not work", "error", err)
	} else {
		n.ListeningAt(listener.Addr().String(), false)
		defer server.Beside(server.Pages(), s.log, listener)()
	}
	started()
	if err := server.Stdio(ctx, h, n, s.caller, os.Stdin, os.Stdout); err != nil {
		return fmt.Errorf("standard input must be MCP, one JSON-RPC message to a line: %w", err)
	}
	return nil
}

func (s *serving) serveHTTP(ctx context.Context, h *host.Host, n *node.Node, started func()) error {
	listener, err := listen(ctx, cmp.Or(s.listen, n.Started.Listen))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	scheme, front := "http", server.New(h, n)
	if files := n.Started.TLS; files != nil {
		secure, err := server.TLS(s.dir, files, s.log)
		if err != nil {
			return err
		}
		scheme, listener = "https", tls.NewListener(listener, secure)
	} else if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() {
		s.log.Warn("tokens reach this address unencrypted; set tls in toolgate.yaml, or put a TLS proxy in front of it")
	}
	n.ListeningAt(listener.Addr().String(), scheme == "https")
	w := n.Current().Workspace
	about := []any{"url", scheme + "://" + listener.Addr().String() + "/mcp", "tools", len(w.Tools), "version", w.Version}
	if address := cmp.Or(s.metrics, n.Started.Metrics); address != "" {
		metrics, err := listen(ctx, address)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --metrics", err)
		}
		defer server.Beside(front.Operations(), s.log, metrics)()
		about = append(about, "metrics", "http://"+metrics.Addr().String()+"/metrics")
	}
	s.log.Info("serving MCP", about...)
	started()
	return front.Serve(ctx, listener)
}
