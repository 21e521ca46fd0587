package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) tokenVerb() *cobra.Command {
	return group("token", "Create, list and revoke tokens",
		a.tokenCreate(),
		verb("list", "List the tokens, which cannot be read back", 0, 0, a.tokenList),
		verb("revoke ID", "Revoke a token, by its id or by the token itself", 1, 1, a.tokenRevoke))
}

func (a *app) tokenCreate() *cobra.Command {
	var caller api.Caller
	var human bool
	var lifetime time.Duration
	c := verb("create --user U (--agent A [--scope S] | --human) [--ttl DURATION]", "Print a new token", 0, 0, func(context.Context, []string) error {
		if caller.User == "" {
			return errNoUser
		}
		if human == (caller.Agent != "") || human && caller.Scopes != nil {
			return errors.New("give either --agent NAME, for a token that calls tools, or --human alone, for one that answers approvals")
		}
		return a.withState(func(s *node.State) error {
			text, token, err := identity.Create(s.Ledger, caller, human, lifetime)
			if err != nil {
				return err
			}
			if a.json {
				return a.emit(struct {
					Text            string `json:"token"`
					*identity.Token `json:",embed"`
				}{text, token})
			}
			a.say("%s", text)
			return nil
		})
	})
	callerFlags(c, &caller)
	c.Flags().BoolVar(&human, "human", false, "a person's token, which answers approvals and calls no tool")
	c.Flags().DurationVar(&lifetime, "ttl", identity.DefaultLifetime, "how long the token lasts")
	return c
}

func (a *app) tokenList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		tokens, err := identity.List(s.Store)
		if err != nil {
			return err
		}
		return list(a, tokens, "ID USER AGENT SCOPES STATE", func(t *identity.Token) []string {
			agent, state := t.Agent, "valid until "+moment(t.Expires)
			if t.Human {
				agent = "(human)"
			}
			if !t.Revoked.IsZero() {
				state = "revoked"
			} else if t.Expires.Before(s.Store.Now()) {
				state = "expired"
			}
			return []string{t.ID, t.User, agent, strings.Join(t.Scopes, " "), state}
		})
	})
}

func (a *app) tokenRevoke(_ context.Context, args []string) error {
	return a.withState(func(s *node.State) error { return a.revokeToken(s, args[0], "") })
}

func (a *app) revokeToken(s *node.State, which, reason string) error {
	token, err := identity.Revoke(s.Ledger, which, reason)
	if err != nil {
		return err
	}
	return a.done(token, "%s of %s is revoked", token.ID, token.User)
}
