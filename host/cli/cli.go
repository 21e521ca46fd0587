// Package cli is the toolgate command: a file for each verb, with its flags and its printing.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/server"
)

// The exit statuses.
const (
	exitError   = 1
	exitUsage   = 2
	exitBlocked = 3
	exitPending = 4
)

// An app is one run of the command.
type app struct {
	dir string
	// policies is a folder in place of the workspace's.
	policies folder
	json     bool
	out      *bufio.Writer
	log      *slog.Logger
	// exit is the status for a verb that did its job, or that fails in a way of its own.
	exit int
}

// Main runs the command in os.Args, and returns its exit status.
func Main() int {
	a := &app{out: bufio.NewWriter(os.Stdout), log: slog.New(notes{})}
	root := &cobra.Command{
		Use:           "toolgate",
		Short:         "A tool host for AI agents: policy, approvals, a sandbox and a ledger for every call",
		Version:       server.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.dir, "dir", ".", "the workspace")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON; lists come one item to a line")
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(a.initVerb(), a.doctorVerb(), a.toolsVerb(), a.callVerb(), a.serveVerb(), a.tokenVerb(), a.secretVerb(),
		a.approvalsVerb(), a.auditVerb(), a.inboxVerb(), a.newVerb(), a.buildVerb(), a.reloadVerb(), a.backupVerb(), a.restoreVerb(),
		a.writesVerb(), a.labelsVerb(), a.keysVerb(), a.revokeVerb(), a.policyVerb(), a.schemasVerb(), a.devVerb(), a.addVerb(), a.removeVerb(), a.pushVerb(), a.keygenVerb())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal lets work in progress finish, and a second one does not.
	context.AfterFunc(ctx, stop)
	if err := errors.Join(root.ExecuteContext(ctx), a.out.Flush()); err != nil {
		a.printError(err)
		return cmp.Or(a.exit, exitUsage)
	}
	return a.exit
}

func usageError(c *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s", err, c.UseLine())
}

// verb returns a command that takes least to most arguments.
func verb(use, short string, least, most int, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use:                   use,
		Short:                 short,
		DisableFlagsInUseLine: true,
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) < least {
				return usageError(c, errors.New("an argument is missing"))
			}
			if len(args) > most {
				return usageError(c, errors.New("there are too many arguments"))
			}
			return run(c.Context(), args)
		},
	}
}

// group returns a command that only holds others.
func group(name, short string, verbs ...*cobra.Command) *cobra.Command {
	var names []string
	for _, v := range verbs {
		names = append(names, v.Name())
	}
	c := &cobra.Command{Use: name, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		return fmt.Errorf("%s needs a verb%s", name, config.Choices(strings.Join(args, " "), names))
	}}
	c.AddCommand(verbs...)
	return c
}

func callerFlags(c *cobra.Command, caller *api.Caller) {
	c.Flags().StringVar(&caller.User, "user", "", "the user whom the agent acts for")
	c.Flags().StringVar(&caller.Agent, "agent", "", "the agent")
	c.Flags().StringSliceVar(&caller.Scopes, "scope", nil, "a scope that the agent has; repeat it for more")
}

var errNoUser = errors.New("say whom this is for, as in --user u-1042")

// storeOf lets tests run a workspace on another store than its settings name.
var storeOf = func(string) *store.Store { return nil }

func (a *app) options(role node.Role) node.Options {
	return node.Options{Role: role, Candidates: a.candidates(), Log: a.log, Command: a.commandAnywhere, Store: storeOf(a.dir)}
}

// withHost loads the workspace, and closes it after use.
func (a *app) withHost(ctx context.Context, role node.Role, use func(*host.Host, *node.Node) error) error {
	if role != node.Looking {
		stop, err := server.ExportTraces(ctx, a.log)
		if err != nil {
			return err
		}
		defer stop()
	}
	n, err := node.Open(ctx, a.dir, a.options(role))
	if err != nil {
		return err
	}
	h := host.On(n)
	return errors.Join(use(h, n), a.out.Flush(), h.Close())
}

// withState opens only the keys and the database, and closes them after use.
func (a *app) withState(use func(*node.State) error) error {
	state, err := node.OpenState(a.dir, a.options(node.Looking))
	if err != nil {
		return err
	}
	return errors.Join(use(state), state.Close())
}

// command writes a command line for the user to run next, in the same workspace.
func (a *app) command(words string) string {
	if a.dir != "." {
		words += " --dir " + shellQuote(a.dir)
	}
	return shellQuote(os.Args[0]) + " " + words
}

// commandAnywhere is command for someone who may be in another folder.
func (a *app) commandAnywhere(words string) string {
	program := os.Args[0]
	if filepath.Base(program) != program {
		program, _ = filepath.Abs(program)
	}
	dir, _ := filepath.Abs(a.dir)
	return shellQuote(program) + " " + words + " --dir " + shellQuote(dir)
}
