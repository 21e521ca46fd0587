package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const manifest = `
name: docs
tools:
  - {name: view, effect: read, input: &input {type: object, required: [n], properties: {
      n: {type: integer}, owner: {type: object, additionalProperties: true}, mixed: {type: [string, integer]},
      meta: {type: object, additionalProperties: {type: string}}, note: {type: [string, "null"]}}}}
  - {name: edit, input: *input}
  - {name: erase, effect: destructive, input: *input}
`

const facts = `[
{"uid":{"type":"Group","id":"leads"},"attrs":{},"parents":[{"type":"Group","id":"staff"}]},
{"uid":{"type":"User","id":"a"},"attrs":{"level":1},"parents":[{"type":"Group","id":"staff"}]},
{"uid":{"type":"User","id":"b"},"attrs":{"level":2},"parents":[{"type":"Group","id":"leads"}]},
{"uid":{"type":"Doc","id":"root"},"attrs":{"secret":false},"parents":[]},
{"uid":{"type":"Doc","id":"sub"},"attrs":{"secret":false},"parents":[{"type":"Doc","id":"root"}]},
{"uid":{"type":"Doc","id":"leaf"},"attrs":{"secret":true},"parents":[{"type":"Doc","id":"sub"}]},
{"uid":{"type":"Doc","id":"lone"},"attrs":{"secret":true},"parents":[]}]`

func load(t testing.TB, policies string) *policy.Set {
	t.Helper()
	report, m := &config.Report{}, &config.Manifest{}
	config.Decode("plugin.yaml", []byte(manifest), m, report)
	doc := config.Tool{Resource: &config.Resource{Type: "Doc", ID: []config.Template{{Texts: []string{"x"}}}}}
	anyDoc := config.Tool{Resource: &config.Resource{Type: "Doc", ID: doc.Resource.ID, Missing: "empty"}}
	set := policy.Load(policy.Source{
		Tools:    registry.Load([]*config.Manifest{m}, map[string]config.Tool{"view": doc, "edit": anyDoc, "erase": doc}, report),
		Policies: []policy.File{{Name: "a.cedar", Content: []byte(policies)}},
		Entities: []policy.File{{Name: "entities.json", Content: []byte(facts)}},
	}, report)
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	return set
}

func decide(set *policy.Set, caller api.Caller, tool, doc, input string) (policy.Decision, error) {
	parsed, _ := registry.Parse([]byte(input))
	return set.Decide(policy.Request{
		Caller: caller, Tool: tool, Resources: []types.EntityUID{cedar.NewEntityUID("Doc", cedar.String(doc))},
		Input: parsed.(map[string]any), Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Facts: set.Facts,
	})
}

const permitAll = "permit (principal, action, resource);\n"

func TestTheStrongestOutcomeWins(t *testing.T) {
	policies := permitAll
	for _, step := range []struct {
		annotation string
		want       api.Outcome
		told       int
	}{
		{`@warn("w")`, api.Warn, 1}, {`@acknowledge("a")`, api.Acknowledge, 2}, {`@escalate("leads")`, api.Escalate, 3},
		{`@defer`, api.Defer, 1}, {`@aknowledg("misspelt")`, api.Deny, 1},
	} {
		policies += step.annotation + " forbid (principal, action, resource);\n"
		if d, err := decide(load(t, policies), api.Caller{User: "a"}, "view", "root", `{"n":1}`); err != nil || d.Outcome != step.want || len(d.Rules) != step.told {
			t.Errorf("with %s: got %+v, %v", step.annotation, d, err)
		}
	}
}

func TestPitfalls(t *testing.T) {
	const forbid = permitAll + "forbid (principal, action, resource) "
	for name, c := range map[string]struct{ policies, user, input, want string }{
		"a restriction grants nothing":    {`@warn("w") forbid (principal, action, resource);`, "a", `{"n":1}`, "deny"},
		"destructive is in write":         {permitAll + `forbid (principal, action in Action::"write", resource);`, "a", `{"n":1}`, "deny"},
		"a failing warning denies":        {permitAll + `@warn("w") forbid (principal, action, resource) when { principal.level > 5 };`, "stranger", `{"n":1}`, "deny"},
		"a failing permit denies":         {permitAll + `permit (principal, action, resource) when { principal.level > 5 };`, "stranger", `{"n":1}`, "deny"},
		"the context is there":            {forbid + `unless { context.now > datetime("2026-01-01") && !context.egress && context.labels.isEmpty() };`, "a", `{"n":1}`, "allow"},
		"a map's values have its type":    {forbid + `when { context.input has meta.x && context.input.meta.x == "1" };`, "a", `{"n":1,"meta":{"x":"1"}}`, "deny"},
		"null is absent":                  {forbid + `when { context.input has note };`, "a", `{"n":1,"note":null}`, "allow"},
		"presence needs no type":          {forbid + `when { context.input has mixed };`, "a", `{"n":1,"mixed":1}`, "deny"},
		"a read needs one":                {forbid + `when { context.input has mixed && context.input.mixed == "x" };`, "a", `{"n":1,"mixed":"x"}`, `"mixed" must have one declared type`},
		"an argument cannot be an entity": {forbid + `when { context.input has owner && context.input.owner has level };`, "a", `{"n":1,"owner":{"__entity":{"type":"User","id":"b"}}}`, "allow"},
	} {
		d, err := decide(load(t, c.policies), api.Caller{User: c.user}, "erase", "root", c.input)
		if got := fmt.Sprint(d.Outcome, err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestListing(t *testing.T) {
	for policies, want := range map[string]bool{
		`permit (principal, action, resource) when { context.input.n > 5 && resource.secret };`:     true,
		`permit (principal, action, resource) when { context.agent == Agent::"x" };`:                true,
		`permit (principal, action, resource) when { context.agent == Agent::"y" };`:                false,
		`permit (principal in Group::"leads", action, resource);`:                                   false,
		`permit (principal, action, resource is Group);`:                                            false,
		permitAll + `forbid (principal, action, resource) when { context.input.n > 5 };`:            true,
		permitAll + `forbid (principal, action, resource is Doc) when { principal.level < 2 };`:     false,
		permitAll + `@escalate("leads") forbid (principal, action, resource);`:                      true,
		permitAll + `forbid (principal, action, resource) unless { context.scopes.contains("s") };`: false,
	} {
		if set := load(t, policies); set.Could(api.Caller{User: "a", Agent: "x"}, "view", set.Facts) != want {
			t.Errorf("%s: want %t", policies, want)
		}
	}
}

func TestGatherFollowsParentsAndMentions(t *testing.T) {
	set := load(t, `permit (principal, action, resource) unless { Doc::"lone".secret };`)
	gathered, err := set.Gather(set.Roots(api.Caller{User: "b"}, "view", []types.EntityUID{cedar.NewEntityUID("Doc", "sub")}),
		func([]types.EntityUID) ([]types.Entity, error) { return nil, nil })
	var got []string
	for uid := range gathered {
		got = append(got, string(uid.ID))
	}
	if slices.Sort(got); err != nil || strings.Join(got, " ") != "b leads lone root sub" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestGatherFollowsEveryPathToItsFolders(t *testing.T) {
	report, m := &config.Report{}, &config.Manifest{}
	config.Decode("plugin.yaml", []byte(manifest), m, report)
	file := config.Tool{Resource: &config.Resource{Type: "Path", As: "path", Missing: "empty", ID: []config.Template{{Texts: []string{"x"}}}}}
	set := policy.Load(policy.Source{
		Tools: registry.Load([]*config.Manifest{m}, map[string]config.Tool{"view": file}, report), ResourceTypes: []string{"Path"},
		Policies: []policy.File{{Name: "a.cedar", Content: []byte(`permit (principal, action, resource in Path::"/public");
			forbid (principal, action, resource) when { principal has home && principal.home in Zone::"red" };`)}},
		Entities: []policy.File{{Name: "entities.json", Content: []byte(`[{"uid":{"type":"Path","id":"/secret"},"attrs":{},"parents":[{"type":"Zone","id":"red"}]},
			{"uid":{"type":"User","id":"a"},"attrs":{"home":{"__entity":{"type":"Path","id":"/secret/a"}}},"parents":[]}]`)}},
	}, report)
	testkit.Must(t, report.Err())
	for call, want := range map[[2]string]api.Outcome{{"b", "/public/x/y"}: api.Allow, {"a", "/public/x/y"}: api.Deny, {"b", "/public/.."}: api.Deny} {
		r := policy.Request{Caller: api.Caller{User: call[0]}, Tool: "view", Resources: []types.EntityUID{cedar.NewEntityUID("Path", cedar.String(call[1]))}}
		r.Facts, _ = set.Gather(set.Roots(r.Caller, r.Tool, r.Resources), func([]types.EntityUID) ([]types.Entity, error) { return nil, nil })
		if d, err := set.Decide(r); d.Outcome != want {
			t.Errorf("%v: got %+v, %v", call, d, err)
		}
	}
}
