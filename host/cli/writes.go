package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/once"
)

func (a *app) writesVerb() *cobra.Command {
	return group("writes", "See and settle the writes of unknown outcome",
		verb("list", "Show each write that may or may not have happened", 0, 0, a.writesList), a.writesSettle())
}

func (a *app) writesList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		writes, err := once.ListUnsettled(s.Store)
		if len(writes) == 0 && err == nil && !a.json {
			tell("No write is of unknown outcome.")
		}
		for _, w := range writes {
			err = errors.Join(err, a.printUnsettled(w))
		}
		return err
	})
}

func (a *app) printUnsettled(w *once.Unsettled) error {
	switch {
	case a.json:
		return a.emit(w)
	case w.Time.IsZero():
		a.say("%s  its records have been pruned", w.Correlation)
		return nil
	}
	a.say("%s  %s", w.Correlation, moment(w.Time))
	a.say("  caller     %s, through %s", w.User, w.Agent)
	a.say("  tool       %s", w.Tool)
	a.say("  arguments  %s", w.Input)
	if w.Writes == nil {
		a.say("  No write of it is on record, so none has left.")
	}
	for _, r := range w.Writes {
		if r.IdempotencyKey == "" {
			a.say("  write      %s %s", r.Action, r.Target)
		} else {
			a.say("  write      %s %s, with Idempotency-Key %s", r.Method, r.URL, r.IdempotencyKey)
		}
	}
	return nil
}

func (a *app) writesSettle() *cobra.Command {
	var happened, notHappened bool
	var note string
	c := verb("settle ID... (--happened | --not-happened) [--note TEXT]", "Record what the service says of a write", 1, math.MaxInt, func(_ context.Context, args []string) error {
		if happened == notHappened {
			return errors.New("check with the service, and then give either --happened or --not-happened")
		}
		return a.withState(func(s *node.State) error {
			next := map[bool]string{true: "For 24 hours, a repeat of the call is told that it happened.", false: "A repeat of the call can run."}[happened]
			for _, id := range args {
				if err := once.Settle(s.Ledger, id, happened, note); err != nil {
					return err
				} else if err := a.done(map[string]any{"correlation_id": id, "happened": happened}, "%s is settled. %s", id, next); err != nil {
					return err
				}
			}
			return nil
		})
	})
	c.Flags().BoolVar(&happened, "happened", false, "the service has the write")
	c.Flags().BoolVar(&notHappened, "not-happened", false, "the service does not have it")
	c.Flags().StringVar(&note, "note", "", "for the ledger")
	return c
}
