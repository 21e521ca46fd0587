package workbench_test

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/schema"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workbench"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func runSuites(t testing.TB, dir string, files ...string) (*workbench.TestRun, error) {
	w, err := workspace.Load(dir)
	testkit.Must(t, err)
	if files == nil {
		files = w.Suites
	}
	report := &config.Report{}
	return workbench.Test(dir, w, files, report), report.Err()
}

func TestTheStarterAndTheCookbookAreCleanAndCovered(t *testing.T) {
	for _, dir := range []string{cookbook, testkit.Shipped(t, nil)} {
		if _, found := workbench.Check(dir, ""); found != nil {
			t.Errorf("%s: %+v", dir, found)
		}
		run, err := runSuites(t, dir)
		if testkit.Must(t, err); run.Failed > 0 || len(run.Cases) < 50 {
			t.Errorf("%s: %+v", dir, run.Cases)
		}
		for _, c := range run.Coverage {
			if c.Cases == 0 {
				t.Errorf("%s is not covered", c.Rule)
			}
		}
	}
}

func TestNoRecipeCanBeDroppedUnnoticed(t *testing.T) {
	w, err := workspace.Load(cookbook)
	testkit.Must(t, err)
	for _, rule := range w.Policy.Rules() {
		file := rule.Place().File
		before, after, _ := strings.Cut(testkit.ReadFile(t, cookbook+"/"+file), `@id("`+rule.ID+`")`)
		_, after, _ = strings.Cut(after, ";\n")
		// It stays, and never matches.
		dropped := before + `@id("` + rule.ID + `") forbid (principal, action, resource) when { false };` + after
		if run, err := runSuites(t, withCookbook(t, testkit.Files{file: dropped})); err != nil || run.Failed == 0 {
			t.Errorf("the tests pass without %s: %v", rule.ID, err)
		}
	}
}

const noteSuite = "users: [clerk, stranger]\ncalls: {read: {tool: note_read}}\n"

func TestWhatASuiteFails(t *testing.T) {
	for suite, want := range map[string]string{
		noteSuite:                              "2 read by clerk: it is not listed, so it must be denied, and got allow",
		noteSuite + "expect: {outcome: allow}": "3 read by stranger: expected allow, and got deny",
		noteSuite + "expect: {users: clerk, outcome: allow, reasons: [staff-notes]}":                                              "3 read by clerk: expected allow [staff-notes], and got allow",
		"users: clerk\ncalls: {a: {tool: note_read, input: {typo: 1}}}":                                                           "2 a by clerk: it is not listed, so it must be denied, and got invalid",
		"users: clerk\ncalls: {a: {tool: document_read, input: {id: none}}}":                                                      "2 a by clerk: it is not listed, so it must be denied, and got defer [facts-missing]",
		"users: clerk\ncalls: {a: {tool: note_write}}\nexpect: {outcome: deny, reasons: []}":                                      "3 a by clerk: expected deny [], and got deny [read-only-agent]",
		"users: clerk\ncalls: {a: {tool: record_read, input: {ids: [acme1]}}}":                                                    "2 a by clerk: it is not listed, so it must be denied, and got missing",
		"users: clerk\nnow: 2031-01-01T00:00:00Z\ncalls: {a: {tool: note_read}}":                                                  "3 a by clerk: it is not listed, so it must be denied, and got error",
		"users: engineer\nagents: assistant\ncalls: {a: {tool: database_drop}}\nexpect: {outcome: escalate, approvers: security}": "4 a by engineer through assistant: expected the approvers [security], and got [operations security]",
	} {
		const overflow = `forbid (principal, action, resource) when { context.now > datetime("2030-12-31") && context.local.time.toMilliseconds() * 9223372036854775807 > 0 };`
		run, err := runSuites(t, withCookbook(t, testkit.Files{"a.yaml": suite, "policies/new.cedar": overflow}), "a.yaml")
		testkit.Must(t, err)
		var got string
		for _, c := range run.Cases {
			if c.Failure != "" {
				got += fmt.Sprintf("%d %s: %s", c.Line, c.Name, c.Failure)
			}
		}
		if got != want || run.Failed != 1 {
			t.Errorf("%s\n got %s", suite, got)
		}
	}
}

func TestFaultsInASuite(t *testing.T) {
	for suite, want := range map[string]string{
		"": `no "users"`,
		"users: []\ncalls: {a: {tool: note_read}}":                                                              "0 cases",
		"users: [a, a]\ncalls: {a: {tool: note_read}}":                                                          "twice",
		"users: a\ncalls: {a: {tool: note_raed}}":                                                               `did you mean "note_read"`,
		"users: [clerck]\ncalls: {a: {tool: note_read}}":                                                        `did you mean "clerk"`,
		"users: clerk, guest\ncalls: {a: {tool: note_read}}":                                                    "in [brackets]",
		noteSuite + "agents: asistant":                                                                          `did you mean "assistant"`,
		noteSuite + "scopes: notes":                                                                             "asks for the scope",
		noteSuite + "expect: {outcome: deny, reasons: read-only-agnet}":                                         `did you mean "read-only-agent"`,
		noteSuite + "facts: {uid: {type: User, id: b}, attrs: {tenant: a}, parents: [{type: Group, id: staf}]}": `did you mean "staff"`,
		noteSuite + "expects: []":                                                                               `did you mean "expect"`,
		noteSuite + "expect: {outcome: allowed}":                                                                `"allow"`,
		noteSuite + "expect: {outcome: deny, users: clerck}":                                                    `did you mean "clerk"`,
		noteSuite + "expect: {outcome: deny, calls: []}":                                                        "calls is empty",
		noteSuite + "expect:\n- {outcome: deny}\n- {outcome: allow, users: clerk}":                              "line 4 has an outcome for read by clerk too",
		noteSuite + "now: 2030-01-07T09:00:00":                                                                  "with a zone",
		noteSuite + "labels: [untrustd]":                                                                        `did you mean "untrusted"`,
		noteSuite + "usage: {transferre: 1}":                                                                    `did you mean "transferred"`,
		noteSuite + "usage: {transferred: '1,000'}":                                                             "write a number",
		noteSuite + "facts: {uid: {type: Document, id: a}, attrs: {level: high}}":                               "does not fit",
		noteSuite + "facts: {uid: {type: Document, id: a}, atrs: {}}":                                           `did you mean "attrs"`,
		noteSuite + "facts: [{uid: {type: Action, id: note_read}}]":                                             "note_read",
	} {
		if _, err := runSuites(t, withCookbook(t, testkit.Files{"a.yaml": suite}), "a.yaml"); !strings.Contains(fmt.Sprint(err), want) || !strings.HasPrefix(fmt.Sprint(err), "a.yaml:") {
			t.Errorf("%s\n got %v", suite, err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	dir := withCookbook(t, testkit.Files{
		"policies/Équipe de sécurité/règle n° 1.cedar":    saved("// Für Zoë\n@id(\"zoë\")\npermit (principal in Group::\"équipe\", action == Action::\"note_read\", resource);\n"),
		"policies/Équipe de sécurité/entities.json":       saved(`[{"uid": {"type": "User", "id": "zoë"}, "attrs": {}, "parents": [{"type": "Group", "id": "équipe"}]}]` + "\n"),
		"policies/Équipe de sécurité/règle n° 1_test.yml": saved("users: [zoë]\ncalls:\n  lire: {tool: note_read}\nexpect:\n  - outcome: allow\n"),
		"policies/other.yaml":                             "",
		"policies/decomposed.cedar":                       "forbid (principal in Group::\"e\u0301quipe\", action, resource);",
	})
	run, err := runSuites(t, dir)
	if last := run.Coverage[len(run.Coverage)-1]; err != nil || run.Failed > 0 || last.Rule != "zoë" || last.Cases != 1 {
		t.Errorf("got %+v, %v", last, err)
	}
	if _, found := workbench.Check(dir, ""); len(found) != 2 || !strings.Contains(found[0].Message, "accents") || !strings.Contains(found[1].Message, "_test.yaml") {
		t.Errorf("got %+v", found)
	}
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	const name = `<a href="x">&]]>`
	run, _ := runSuites(t, withCookbook(t, testkit.Files{"a.yaml": "users: [clerk, stranger]\ncalls: {'" + name + "': {tool: note_read}}"}), "a.yaml")
	text, err := run.JUnit()
	testkit.Must(t, err)
	var got struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Cases    []struct {
			Name    string  `xml:"name,attr"`
			Failure *string `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	testkit.Must(t, xml.Unmarshal(text, &got))
	if got.Tests != 2 || got.Failures != 1 || got.Cases[0].Name != name+" by clerk" || !strings.Contains(*got.Cases[0].Failure, "staff-notes") || got.Cases[1].Failure != nil {
		t.Errorf("got %s", text)
	}
}

func TestTheSchemaServesAPlainCedarValidator(t *testing.T) {
	dir := withCookbook(t, testkit.Files{"policies/a.cedarschema": `namespace Corp { entity Site { range?: ipaddr } tags String; } entity Colour enum ["red"];`})
	w, err := workspace.Load(dir)
	testkit.Must(t, err)
	text, _ := w.Policy.Schema().MarshalCedar()
	encoded, _ := w.Policy.Schema().MarshalJSON()
	var fromText, fromJSON schema.Schema
	testkit.Must(t, cmp.Or(fromText.UnmarshalCedar(text), fromJSON.UnmarshalJSON(encoded)))
	for _, read := range []schema.Schema{fromText, fromJSON} {
		resolved, err := read.Resolve()
		if testkit.Must(t, err); resolved.Entities["Corp::Site"].Tags == nil || len(resolved.Enums["Colour"].Values) != 1 {
			t.Errorf("got %s", text)
		}
		validator := validate.New(resolved, validate.WithStrict())
		testkit.Must(t, validator.Entities(w.Policy.Facts))
		for _, rule := range w.Policy.Rules() {
			source := testkit.ReadFile(t, dir+"/"+rule.Place().File)
			policies, _ := cedar.NewPolicyListFromBytes("", []byte(source+`forbid (principal, action, resource) when { context.nothing };`))
			for i, p := range policies {
				if err := validator.Policy("", (*ast.Policy)(p.AST())); (err != nil) != (i == len(policies)-1) {
					t.Errorf("%s: got %v", p.MarshalCedar(), err)
				}
			}
		}
	}
}

func FuzzSuite(f *testing.F) {
	dir := withCookbook(f, nil)
	w, err := workspace.Load(dir)
	testkit.Must(f, err)
	for _, file := range w.Suites {
		f.Add(testkit.ReadFile(f, dir+"/"+file))
	}
	f.Fuzz(func(t *testing.T, suite string) {
		testkit.Write(t, dir, testkit.Files{"a.yaml": suite})
		report := &config.Report{}
		if run := workbench.Test(dir, w, []string{"a.yaml"}, report); (run == nil) != (report.Err() != nil) || run != nil && len(run.Cases) == 0 {
			t.Errorf("got %+v, %v", run, report.Err())
		}
	})
}

func FuzzCheck(f *testing.F) {
	dir := withCookbook(f, nil)
	w, err := workspace.Load(dir)
	testkit.Must(f, err)
	for _, rule := range w.Policy.Rules() {
		f.Add(strings.ReplaceAll(testkit.ReadFile(f, dir+"/"+rule.Place().File), `@id("`, `@id("new-`))
	}
	f.Fuzz(func(t *testing.T, rules string) {
		testkit.Write(t, dir, testkit.Files{"policies/new.cedar": rules})
		if w, found := workbench.Check(dir, ""); w == nil && (found == nil || found[0].Severity != workbench.Error) {
			t.Errorf("got %+v", found)
		} else if w != nil {
			workbench.Test(dir, w, w.Suites, &config.Report{})
		}
	})
}
