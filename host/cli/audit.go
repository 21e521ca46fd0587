package cli

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) auditVerb() *cobra.Command {
	return group("audit", "Read the ledger, and prove it",
		a.filtered("list", "Print the ledger, oldest first", 0, func(_ context.Context, s *node.State, filter ledger.Filter) error {
			return ledger.List(s.Store, filter, a.printRecord)
		}),
		a.filtered("tail", "Print the latest records, and then each new one", 10, func(ctx context.Context, s *node.State, filter ledger.Filter) error {
			return ledger.Tail(ctx, s.Store, filter, a.printRecord, a.out.Flush)
		}),
		a.auditCheckpoint(), a.auditVerify(), a.auditExport(), a.auditKey(), a.auditPrune(), a.auditSetAside())
}

// The members that a filter can name, with the values that each can have if those are few.
var filterFields = map[string][]string{
	"user": nil, "agent": nil, "tool": nil, "code": nil, "action": nil,
	"stage":   {"proposal", "decision", "approval", "capability", "effect", "execution", "admin"},
	"status":  {"success", "error", "blocked", "pending"},
	"outcome": {"allow", "warn", "acknowledge", "escalate", "defer", "deny"},
}

// filtered returns a verb that reads the records which its flags choose.
func (a *app) filtered(name, short string, limit int, read func(context.Context, *node.State, ledger.Filter) error) *cobra.Command {
	filter, fields := ledger.Filter{Fields: map[string]string{}}, map[string]*string{}
	c := verb(name+" [--correlation ID] [--run ID] [--user U] [--tool T] [--since TIME] [--limit N] [...]", short, 0, 0, func(ctx context.Context, _ []string) error {
		if filter.Limit < 0 {
			return errors.New("--limit is a number of records, such as 20")
		} else if err := checkSpan(filter.Since, filter.Until); err != nil {
			return err
		}
		for field, value := range fields {
			if valid := filterFields[field]; *value != "" && valid != nil && !slices.Contains(valid, *value) {
				return fmt.Errorf("no record has the %s %q%s", field, *value, config.Choices(*value, valid))
			} else if *value != "" {
				filter.Fields[field] = *value
			}
		}
		return a.withState(func(s *node.State) error { return read(ctx, s, filter) })
	})
	c.Flags().StringVar(&filter.Correlation, "correlation", "", "only the records of this call")
	c.Flags().StringVar(&filter.Run, "run", "", "only the calls of this run")
	for field := range maps.Keys(filterFields) {
		fields[field] = c.Flags().String(field, "", "only the records with this "+field)
	}
	spanFlags(c, &filter.Since, &filter.Until)
	c.Flags().IntVar(&filter.Limit, "limit", limit, "only the latest N records")
	return c
}

func (a *app) printRecord(stored []byte) error {
	var r ledger.Record
	// One that is damaged must not hide the rest.
	if asStored := a.json || json.Unmarshal(stored, &r) != nil; asStored {
		a.say("%s", stored)
		return nil
	}
	words := []string{
		r.Action, r.Target, r.User, r.Agent, r.Token, r.Tool, string(r.Input), string(r.Outcome), strings.Join(r.Resources, ","),
		r.Approval, r.Method, r.URL, r.Secret, string(r.Status), string(r.Code), r.Message, r.Detail,
	}
	for _, reason := range r.Reasons {
		words = append(words, "["+reason.ID+"]")
	}
	for _, change := range r.Changes {
		words = append(words, "["+change.Part+"]")
	}
	if r.Labels != nil {
		words = append(words, "labels: "+strings.Join(r.Labels, ","))
	}
	if r.Through > 0 {
		words = append(words, fmt.Sprint("through record ", r.Through))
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
