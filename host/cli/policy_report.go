package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workbench"
)

var reportedOutcomes = []api.Outcome{api.Allow, api.Warn, api.Acknowledge, api.Escalate, api.Defer, api.Deny, workbench.Invalid, workbench.Other}

func (a *app) policyReport() *cobra.Command {
	return overLedger("report", "Sum up the ledger: outcomes by tool and rule, approvals, and missing facts", func(ctx context.Context, span workbench.Span) error {
		return a.withState(func(s *node.State) error {
			r, err := workbench.Summarise(ctx, s.Store, span)
			if err != nil {
				return err
			} else if a.json || r.Calls == 0 {
				return a.done(r, "The ledger has no such calls.")
			}
			a.say("%s, with %s, from %s to %s", count(r.Calls, "call"), count(r.DryRuns, "dry run"), moment(r.First), moment(r.Last))
			const mostFacts = 20
			err = errors.Join(a.printOutcomes("TOOL", r.Tools), a.printOutcomes("RULE", r.Rules), a.printVolumes(r.Approvals),
				a.printOutcomes("MISSING", r.Missing[:min(mostFacts, len(r.Missing))]))
			if len(r.Missing) > mostFacts {
				a.say("and %d more; --json has them", len(r.Missing)-mostFacts)
			}
			return err
		})
	})
}

// printOutcomes leaves out the columns that would be empty.
func (a *app) printOutcomes(heading string, rows []*workbench.Outcomes) error {
	if len(rows) == 0 {
		return nil
	}
	heading += " CALLS"
	var columns []api.Outcome
	for _, outcome := range reportedOutcomes {
		if slices.ContainsFunc(rows, func(row *workbench.Outcomes) bool { return row.Outcomes[outcome] > 0 }) {
			columns, heading = append(columns, outcome), heading+" "+strings.ToUpper(string(outcome))
		}
	}
	a.say("")
	return list(a, rows, heading, func(row *workbench.Outcomes) []string {
		cells := []string{row.Name, fmt.Sprint(row.Calls)}
		for _, outcome := range columns {
			cells = append(cells, fmt.Sprint(row.Outcomes[outcome]))
		}
		return cells
	})
}

func (a *app) printVolumes(rows []*workbench.Volume) error {
	if len(rows) == 0 {
		return nil
	}
	a.say("")
	return list(a, rows, "APPROVALS ASKED BUSIEST-DAY ACCEPTED REJECTED MEDIAN-WAIT", func(v *workbench.Volume) []string {
		wait := "-"
		if v.Accepted+v.Rejected > 0 {
			wait = (time.Duration(v.MedianWait) * time.Second).String()
		}
		return []string{v.Rule, fmt.Sprint(v.Asked), fmt.Sprint(v.Busiest), fmt.Sprint(v.Accepted), fmt.Sprint(v.Rejected), wait}
	})
}
