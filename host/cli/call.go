package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/tracing"
)

var exitOf = map[api.Status]int{api.Error: exitError, api.Blocked: exitBlocked, api.Pending: exitPending}

func (a *app) callVerb() *cobra.Command {
	var caller api.Caller
	var proposal api.Proposal
	var input string
	var c *cobra.Command
	c = verb("call TOOL --user U [--agent A] [--scope S] --input JSON|@FILE|- [--dry-run] [--idempotency-key K]",
		"Make one governed call", 1, 1, func(ctx context.Context, args []string) (err error) {
			if caller.User == "" {
				return errNoUser
			} else if proposal.IdempotencyKey == "" && c.Flags().Changed("idempotency-key") {
				return errors.New("--idempotency-key is empty, so a repeat would run again")
			}
			if proposal.Tool = args[0]; !a.json {
				proposal.OnProgress = tellProgress
			}
			if proposal.Input, err = readInput(input); err != nil {
				return err
			}
			return a.call(tracing.Continue(ctx, os.Getenv("TRACEPARENT")), caller, proposal)
		})
	callerFlags(c, &caller)
	c.Flags().StringVar(&input, "input", "{}", "the arguments: JSON, @FILE, or - for standard input")
	c.Flags().BoolVar(&proposal.DryRun, "dry-run", false, "decide the call, and neither run it nor ask anyone")
	c.Flags().StringVar(&proposal.IdempotencyKey, "idempotency-key", "", "a repeat under this key gets the first result")
	c.Flags().StringVar(&proposal.RunID, "run", "", "an id by which the ledger groups calls")
	return a.takesTool(c)
}

func (a *app) call(ctx context.Context, caller api.Caller, proposal api.Proposal) error {
	show := func(result api.Result) error {
		if a.exit = exitOf[result.Status]; a.json {
			return a.emit(result)
		}
		a.printResult(result, caller)
		return nil
	}
	role, opened := node.Calling, false
	if proposal.DryRun {
		role = node.Looking
	}
	err := a.withHost(ctx, role, func(h *host.Host, _ *node.Node) error {
		opened = true
		return show(h.Call(ctx, caller, proposal))
	})
	refusal := api.Result{Status: api.Blocked, Code: api.HostUnavailable, Message: "the host cannot reach its store, so nothing was done"}
	if keys.Unavailable(err) {
		refusal.Message = host.KeyUnavailable
	} else if opened || !errors.As(err, new(*store.Error)) {
		return err
	}
	a.printError(err)
	return show(refusal)
}

// readInput reads past the host's limit, so that the host refuses and records an input that is over it.
func readInput(input string) ([]byte, error) {
	const limit = 4 * registry.MaxInputBytes
	if input == "-" {
		return config.Text("standard input", os.Stdin, limit)
	}
	if file, ok := strings.CutPrefix(input, "@"); ok {
		return config.ReadText("", file, limit)
	}
	return []byte(input), nil
}

func tellProgress(p api.Progress) {
	done := fmt.Sprint(p.Progress)
	if p.Total > 0 {
		done += fmt.Sprint(" of ", p.Total)
	}
	tell("progress: %s", strings.TrimSpace(done+" "+p.Message))
}

// printResult puts the tool's output alone on standard output.
func (a *app) printResult(r api.Result, caller api.Caller) {
	if r.WouldExecute != nil {
		a.printDryRun(r)
		return
	}
	if r.Status == api.Success {
		var text string
		if json.Unmarshal(r.Output, &text) != nil || string(r.Output) == "null" {
			text = strings.ReplaceAll(string(r.Output), "\r", "")
		}
		_, _ = a.out.WriteString(visible(strings.TrimSuffix(text, "\n"), "\n\t") + "\n")
	} else {
		tell("%s (%s): %s", r.Status, strings.TrimSuffix(string(r.Code)+", "+string(r.Kind), ", "), r.Message)
	}
	for _, block := range r.Content {
		if block.Resource != nil {
			block.URI = block.Resource.URI
		}
		if block.Type != "text" {
			tell("The result also has %s %s, which --json shows.", block.Type, cmp.Or(block.URI, block.MIMEType))
		}
	}
	for _, reason := range r.Reasons {
		tell("  %s", strings.TrimSuffix(reason.ID+": "+reason.Text, ": "))
	}
	if r.Replayed {
		tell("This is the result of an earlier run of the same call.")
	}
	if r.RetryAfter > 0 {
		tell("Try again in %v.", time.Duration(r.RetryAfter)*time.Second)
	}
	if r.Approval != nil {
		tell("Answer it before %s, as the person who is asked:", moment(r.Approval.Expires))
		tell("  export %s=$(%s)", tokenVariable, a.command("token create --human --user "+shellQuote(answerer(r, caller))))
		tell("  %s", a.command("approvals accept "+r.Approval.ID))
	}
}

func answerer(r api.Result, caller api.Caller) string {
	if r.Outcome == api.Escalate {
		return "PERSON"
	}
	return caller.User
}

func (a *app) printDryRun(r api.Result) {
	a.say("dry run: %s, outcome %s, would execute: %t", r.Status, cmp.Or(r.Outcome, "none"), *r.WouldExecute)
	if r.Code != "" {
		a.say("  %s: %s", r.Code, r.Message)
	}
	for _, reason := range r.Reasons {
		a.say("  reason     %s  %s", reason.ID, reason.Text)
	}
	for _, ask := range r.Asks {
		a.say("  would ask  %s", question(ask))
	}
	if b := r.Bindings; b != nil {
		a.say("  caller     %s, through %s", b.User, b.Agent)
		a.say("  resources  %s", strings.Join(b.Resources, ", "))
		a.say("  arguments  %s", b.Arguments)
		a.say("  module     %s", b.Module)
		a.say("  policy     %s", b.Policy)
		a.say("  grants     %s", b.Grants)
	}
}
