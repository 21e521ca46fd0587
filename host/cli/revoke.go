package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) revokeVerb() *cobra.Command {
	var reason string
	kind := func(k revoke.Kind, argument, short string) *cobra.Command {
		return verb(string(k)+" "+argument+" [--reason TEXT]", short, 1, 1, func(_ context.Context, args []string) error {
			return a.withState(func(s *node.State) error { return a.revoke(s, revoke.Subject{Kind: k, Name: args[0]}, reason) })
		})
	}
	c := group("revoke", "Stop something at its next call or host function, in every process",
		kind(revoke.Capability, "ID", "Revoke a capability, by its jti"),
		kind(revoke.Token, "ID", "Revoke one of the host's tokens, or an identity provider's by its jti"),
		kind(revoke.User, "ID", "Stop a user's calls and answers"),
		kind(revoke.Agent, "NAME", "Stop an agent, for every user"),
		kind(revoke.Tool, "NAME", "Stop a tool"),
		kind(revoke.Plugin, "NAME", "Stop all of a plugin's tools"),
		verb("list", "List what is revoked", 0, 0, a.revokeList),
		verb("lift KIND NAME [--reason TEXT]", "Undo a revocation", 2, 2, func(_ context.Context, args []string) error {
			return a.lift(revoke.Subject{Kind: revoke.Kind(args[0]), Name: args[1]}, reason)
		}))
	c.PersistentFlags().StringVar(&reason, "reason", "", "for the ledger")
	return c
}

func isOwnToken(s revoke.Subject) bool {
	return s.Kind == revoke.Token && (strings.HasPrefix(s.Name, identity.Prefix) || strings.HasPrefix(s.Name, identity.IDPrefix))
}

func (a *app) revoke(s *node.State, subject revoke.Subject, reason string) error {
	if isOwnToken(subject) {
		return a.revokeToken(s, subject.Name, reason)
	}
	if strings.HasPrefix(subject.Name, "eyJ") && strings.Count(subject.Name, ".") == 2 {
		return fmt.Errorf(`give the %s's jti, not its whole text; "toolgate audit list" shows it`, subject.Kind)
	}
	if err := cmp.Or(identity.CheckName(string(subject.Kind), subject.Name), a.checkSubject(s, subject)); err != nil {
		return err
	}
	var expires time.Time
	if subject.Kind == revoke.Capability {
		expires = s.Store.Now().Add(revoke.InProgress)
	}
	if err := revoke.Revoke(s.Ledger, subject, expires, reason); err != nil {
		return err
	}
	return a.done(subject, "The %s %s is revoked.", subject.Kind, subject.Name)
}

// checkSubject keeps a slip of the hand from passing for a revocation. A workspace that does not load must not stand in the way of one.
func (a *app) checkSubject(s *node.State, subject revoke.Subject) error {
	switch subject.Kind {
	case revoke.Capability:
		isCall := errors.New("that is a call's correlation id; its capability is in \"toolgate audit list --stage capability --correlation " + subject.Name + `"`)
		if id, err := uuid.Parse(subject.Name); err != nil || id.String() != subject.Name {
			return errors.New(`that is not a capability's jti; "toolgate audit list --stage capability" shows them`)
		}
		return ledger.List(s.Store, ledger.Filter{Correlation: subject.Name}, func([]byte) error { return isCall })
	case revoke.Tool, revoke.Plugin:
		// The active version may have one that these files lack.
		if w, err := workspace.Load(a.dir); err == nil {
			var names []string
			for _, tool := range w.Tools {
				names = append(names, map[revoke.Kind]string{revoke.Tool: tool.Name, revoke.Plugin: tool.Plugin}[subject.Kind])
			}
			if !slices.Contains(names, subject.Name) {
				tell("warning: this workspace has no %s %q%s", subject.Kind, subject.Name, config.Suggest(subject.Name, slices.Values(names)))
			}
		}
		return nil
	}
	const lately = 100_000
	seen, err := ledger.Mentions(s.Store, string(subject.Kind), subject.Name, lately)
	if err == nil && !seen {
		tell("warning: no recent record has the %s %q; check its spelling", subject.Kind, subject.Name)
	}
	return nil
}

func (a *app) lift(subject revoke.Subject, reason string) error {
	if isOwnToken(subject) {
		return errors.New("a token of the host's stays revoked; make a new one")
	}
	return a.withState(func(s *node.State) error {
		if err := revoke.Lift(s.Ledger, subject, reason); err != nil {
			return err
		}
		return a.done(subject, "The %s %s is no longer revoked.", subject.Kind, subject.Name)
	})
}

func (a *app) revokeList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		all, err := revoke.List(s.Store)
		if err != nil {
			return err
		}
		return list(a, all, "KIND NAME SINCE", func(r *revoke.Revocation) []string { return []string{string(r.Kind), r.Name, moment(r.Made)} })
	})
}
