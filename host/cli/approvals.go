package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
)

const tokenVariable = "TOOLGATE_TOKEN"

func (a *app) approvalsVerb() *cobra.Command {
	answer := func(accept bool) func(context.Context, []string) error {
		return func(ctx context.Context, args []string) error { return a.answer(ctx, args[0], accept) }
	}
	return group("approvals", "See and answer the calls that wait for a person",
		verb("list", "Show each call that waits, whole", 0, 0, a.approvalsList),
		verb("accept ID", "Accept a call, as the person whose token is in "+tokenVariable, 1, 1, answer(true)),
		verb("reject ID", "Reject a call, as the person whose token is in "+tokenVariable, 1, 1, answer(false)))
}

func (a *app) approvalsList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		requests, err := approval.List(s.Store)
		if len(requests) == 0 && err == nil && !a.json {
			tell("No call waits for a person.")
		}
		for _, request := range requests {
			err = errors.Join(err, a.printRequest(request))
		}
		return err
	})
}

// ownToken returns that of the person who runs the verb.
func (a *app) ownToken(needs string) (string, error) {
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if token == "" {
		return "", fmt.Errorf("%s needs your own token:\n  export %s=$(%s)", needs, tokenVariable, a.command("token create --human --user USER"))
	}
	return token, nil
}

func (a *app) answer(ctx context.Context, id string, accept bool) error {
	token, err := a.ownToken("an answer")
	if err != nil {
		return err
	}
	return a.withHost(ctx, node.Looking, func(h *host.Host, n *node.Node) error {
		_, err := h.Answer(ctx, api.Answer{Approval: id, Token: token, Accept: accept})
		if errors.Is(err, approval.ErrRefused) || errors.Is(err, identity.ErrInvalid) {
			if a.exit = exitBlocked; a.json {
				err = errors.Join(err, a.emit(map[string]string{"error": err.Error()}))
			}
		}
		if err != nil {
			return err
		}
		request, err := approval.Get(n.Store, id)
		if err != nil {
			return err
		}
		if request.State == approval.Accepted && !a.json {
			defer a.say("The agent can now repeat the call.")
		}
		return a.printRequest(request)
	})
}

func (a *app) printRequest(r *approval.Request) error {
	if a.json {
		return a.emit(r)
	}
	a.say("%s  %s, until %s", r.ID, r.State, moment(r.Expires))
	a.say("  caller     %s, through %s", r.User, r.Agent)
	a.say("  tool       %s", r.Tool)
	a.say("  resources  %s", strings.Join(r.Resources, ", "))
	a.say("  arguments  %s", r.Input)
	for _, url := range r.Destinations {
		a.say("  may reach  %s", url)
	}
	if r.Labels != nil {
		a.say("  labels     %s", strings.Join(r.Labels, ", "))
	}
	for _, counter := range slices.Sorted(maps.Keys(r.Usage)) {
		a.say("  usage      %s is %d, with this call", counter, r.Usage[counter])
	}
	for _, slot := range r.Slots {
		if slot.AcceptedBy == "" {
			a.say("  asks       %s", question(slot.Ask))
		} else {
			a.say("  accepted   %s, by %s", question(slot.Ask), slot.AcceptedBy)
		}
	}
	return nil
}

func question(ask api.Ask) string {
	whom := "the user"
	if ask.Kind == api.Escalate {
		whom = "another person in group " + ask.Group
	}
	if ask.Text != "" {
		whom += ": " + ask.Text
	}
	return whom + " (" + ask.Rule + ")"
}
