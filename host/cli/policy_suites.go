package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/workbench"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

type suiteRun struct {
	*app
	junit    string
	coverage bool
	least    int
}

func (a *app) policyTest() *cobra.Command {
	t := &suiteRun{app: a}
	c := verb("test [FILE|FOLDER...] [--coverage] [--min-coverage PERCENT] [--junit FILE]", "Run the policies' tests", 0, math.MaxInt, t.run)
	c.Flags().StringVar(&t.junit, "junit", "", "also write the results to this file, as JUnit XML")
	c.Flags().BoolVar(&t.coverage, "coverage", false, "list the cases that each rule had a say in")
	c.Flags().IntVar(&t.least, "min-coverage", 0, "fail unless this share of the rules is covered")
	return c
}

func (t *suiteRun) run(_ context.Context, args []string) error {
	if t.least < 0 || t.least > 100 {
		return errors.New("--min-coverage is a percentage, such as 100")
	}
	// An earlier run's report must not pass for this one's.
	if t.junit != "" {
		if err := os.WriteFile(t.junit, nil, 0o666); err != nil { //nolint:gosec // It is for other programs to read.
			return err
		}
	}
	dir, w, err := t.readWorkspace()
	if err != nil {
		return err
	}
	files, err := t.choose(w.Suites, args)
	if err != nil {
		t.exit = exitError
		return err
	}
	report := &config.Report{}
	run := workbench.Test(dir, w, files, report)
	if err := t.tellFindings(dir, report); err != nil {
		return err
	}
	var short []workbench.Case
	if uncovered := run.Uncovered(); (len(run.Coverage)-len(uncovered))*100 < t.least*len(run.Coverage) {
		short = append(short, workbench.Case{File: "coverage", Name: "coverage", Failure: fmt.Sprintf("Coverage is under %d%%. Not covered: %s", t.least, strings.Join(uncovered, ", "))})
	}
	if t.junit != "" {
		text, err := run.JUnit(short...)
		if err := errors.Join(err, os.WriteFile(t.junit, text, 0o666)); err != nil { //nolint:gosec // As above.
			return err
		}
	}
	return t.print(run, len(files), short)
}

func (t *suiteRun) choose(suites, args []string) (files []string, _ error) {
	if len(args) == 0 {
		files = suites
	}
	for _, arg := range args {
		name := t.inWorkspace(arg)
		inside := slices.DeleteFunc(slices.Clone(suites), func(suite string) bool { return name != "." && !strings.HasPrefix(suite, name+"/") })
		if info, err := os.Stat(arg); err != nil {
			return nil, err
		} else if !info.IsDir() {
			inside = []string{name}
		} else if len(inside) == 0 {
			return nil, fmt.Errorf("%s has none of the workspace's tests; if it holds candidates, write --policies %[1]s", arg)
		}
		files = append(files, inside...)
	}
	if files == nil {
		return nil, fmt.Errorf("there are no tests, so nothing is proved; write one as %s/NAME_test.yaml", cmp.Or(string(t.policies), workspace.PoliciesDir))
	}
	return slices.Compact(slices.Sorted(slices.Values(files))), nil
}

func (t *suiteRun) print(run *workbench.TestRun, suites int, short []workbench.Case) error {
	rules, covered := len(run.Coverage), len(run.Coverage)-len(run.Uncovered())
	if run.Failed > 0 || short != nil {
		t.exit = exitError
	}
	if t.json {
		return t.emit(struct {
			OK       bool                 `json:"ok"`
			Failed   int                  `json:"failed"`
			Cases    []workbench.Case     `json:"cases"`
			Coverage []workbench.Coverage `json:"coverage"`
		}{t.exit == 0, run.Failed, run.Cases, run.Coverage})
	}
	for _, c := range run.Cases {
		if c.Failure != "" {
			t.say("%s:%d: FAIL %s: %s", c.File, c.Line, c.Name, c.Failure)
		}
		for _, line := range c.Explanation.Lines() {
			t.say("    %s", line)
		}
	}
	if t.coverage {
		if err := list(t.app, run.Coverage, "RULE CASES PLACE", func(c workbench.Coverage) []string { return []string{c.Rule, fmt.Sprint(c.Cases), c.Place} }); err != nil {
			return err
		}
	}
	t.say("%d of %s passed, in %s. They cover %d of %s.", len(run.Cases)-run.Failed, count(len(run.Cases), "case"), count(suites, "suite"), covered, count(rules, "rule"))
	for _, c := range short {
		t.say("%s", c.Failure)
	}
	return nil
}
