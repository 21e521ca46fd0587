package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) auditVerb() *cobra.Command {
	var filter ledger.Filter
	c := verb("list [--correlation ID] [--run ID] [--limit N]", "Print the ledger, oldest first", 0, 0, func(context.Context, []string) error {
		if filter.Limit < 0 {
			return errors.New("--limit is a number of records, such as 20")
		}
		return a.withState(func(s *node.State) error { return ledger.List(s.Store, filter, a.printRecord) })
	})
	c.Flags().StringVar(&filter.Correlation, "correlation", "", "only the records of this call")
	c.Flags().StringVar(&filter.Run, "run", "", "only the calls of this run")
	c.Flags().IntVar(&filter.Limit, "limit", 0, "only the latest N records")
	return group("audit", "Read the ledger", c)
}

func (a *app) printRecord(stored []byte) error {
	if a.json {
		a.say("%s", stored)
		return nil
	}
	var r ledger.Record
	if err := json.Unmarshal(stored, &r); err != nil {
		return err
	}
	words := []string{
		r.Action, r.Target, r.User, r.Agent, r.Token, r.Tool, string(r.Input), string(r.Outcome), strings.Join(r.Resources, ","),
		r.Approval, r.Method, r.URL, r.Secret, string(r.Status), string(r.Code), r.Message, r.Detail,
	}
	for _, reason := range r.Reasons {
		words = append(words, "["+reason.ID+"]")
	}
	if r.Stage == ledger.Capability {
		words = append(words, r.Capability)
	}
	if r.DryRun {
		words = append(words, "(dry run)")
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	a.say("%6d  %s  %s  %-10s  %s", r.Seq, moment(r.Time), r.CorrelationID, r.Stage, strings.Join(words, " "))
	return nil
}
