package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/server"
)

func (a *app) serveVerb() *cobra.Command {
	var caller api.Caller
	var stdio bool
	var listen string
	c := verb("serve [--listen ADDR] | serve --stdio --user U [--agent A] [--scope S]", "Serve the tools over MCP", 0, 0, func(ctx context.Context, _ []string) error {
		server.TuneRuntime()
		a.log = slog.New(slog.NewTextHandler(os.Stderr, nil))
		if a.json {
			a.log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
		}
		switch {
		case stdio && caller.User == "":
			return errNoUser
		case stdio:
			return a.serveStdio(ctx, caller)
		case caller.User != "" || caller.Agent != "" || caller.Scopes != nil:
			return errors.New(`over HTTP each caller is known by a token; make one with "toolgate token create", or add --stdio`)
		}
		return a.serveHTTP(ctx, listen)
	})
	callerFlags(c, &caller)
	c.Flags().BoolVar(&stdio, "stdio", false, "serve one user on standard input and output")
	c.Flags().StringVar(&listen, "listen", "", "the address, in place of listen in toolgate.yaml")
	c.MarkFlagsMutuallyExclusive("stdio", "listen")
	return c
}

func (a *app) serveStdio(ctx context.Context, caller api.Caller) error {
	if err := identity.Check(caller); err != nil {
		return err
	}
	return a.withHost(ctx, func(h *host.Host, n *node.Node) error {
		ctx, done := context.WithCancel(ctx)
		defer done()
		// Each client starts a process of its own, so each takes a free port for its approval links.
		if listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			a.log.Warn("approval links will not work", "error", err)
		} else {
			n.Workspace.Settings.ListeningAt(listener.Addr().String())
			go func() { _ = server.HTTP(ctx, server.Pages(), a.log, listener) }()
		}
		warmUp(n)
		if err := server.Stdio(ctx, h, a.log, caller, os.Stdin, os.Stdout); err != nil {
			return fmt.Errorf("standard input must be MCP, one JSON-RPC message to a line: %w", err)
		}
		return nil
	})
}

func (a *app) serveHTTP(ctx context.Context, address string) error {
	return a.withHost(ctx, func(h *host.Host, n *node.Node) error {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", cmp.Or(address, n.Workspace.Settings.Listen))
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		n.Workspace.Settings.ListeningAt(listener.Addr().String())
		if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() {
			a.log.Warn("tokens reach this address unencrypted; put a TLS proxy in front of it")
		}
		a.log.Info("serving MCP", "url", "http://"+listener.Addr().String()+"/mcp", "tools", len(n.Workspace.Tools))
		warmUp(n)
		return server.HTTP(ctx, server.Handler(h, n), a.log, listener)
	})
}

func warmUp(n *node.Node) {
	server.BoundGarbage(n.Workspace.Memory())
	n.WarnOfSecrets()
	n.Warm()
}
