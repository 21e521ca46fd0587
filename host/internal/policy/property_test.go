package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

var (
	ofTheCaller = []string{"true", "false", "principal.level == 2", "principal has level", `principal in Group::"leads"`, `context.agent == Agent::"x"`, `action in Action::"write"`}
	ofTheCall   = []string{"resource.secret", "context.input.n > 1", `resource in Doc::"sub"`, "context.input.n * 9223372036854775807 > 0", `context.labels.contains("a")`}
)

// randomRules makes some that turn on the caller alone, or on the call too.
func randomRules(r *rand.Rand, callerAlone bool) (policies string) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	tests, resources := ofTheCaller, []string{"resource", "resource is Doc"}
	if !callerAlone {
		tests, resources = slices.Concat(tests, ofTheCall, ofTheCall), append(resources, `resource == Doc::"sub"`, `resource in Doc::"root"`, `resource is Doc in Doc::"sub"`)
	}
	for i := range 1 + r.IntN(8) {
		policies += fmt.Sprintf(`@id("%d") %s (%s, %s, %s) %s { %s };`+"\n", i,
			pick("permit", "permit", "permit", "permit", "forbid", `@warn("w") forbid`, `@escalate("leads") forbid`, "@defer forbid"),
			pick("principal", "principal is User", `principal == User::"a"`, `principal in Group::"staff"`, `principal in Group::"leads"`),
			pick("action", `action == Action::"view"`, `action in Action::"write"`, `action in Action::"plugin:docs"`, `action in [Action::"destructive", Action::"erase", Action::"read"]`),
			pick(resources...), pick("when", "unless"),
			fmt.Sprintf(pick("%s && %s || %s", "(%s || %s) && !(%s)", "if %s then %s else %s"), pick(tests...), pick(tests...), pick(tests...)))
	}
	return policies
}

type plainCall struct {
	api.Caller
	tool, doc string
	n         int
	labels    []string
}

// plain is cedar-go over every rule and the whole input. Any error is a denial, and a forbid's annotation says what it does.
func plain(policies *cedar.PolicySet, entities cedar.EntityMap, c plainCall) api.Outcome {
	var labels []cedar.Value
	for _, label := range c.labels {
		labels = append(labels, cedar.String(label))
	}
	request := cedar.Request{
		Principal: policy.User(c.User), Action: cedar.NewEntityUID("Action", cedar.String(c.tool)), Resource: cedar.NewEntityUID("Doc", cedar.String(c.doc)),
		Context: cedar.NewRecord(cedar.RecordMap{
			"agent": cedar.NewEntityUID("Agent", cedar.String(c.Agent)), "input": cedar.NewRecord(cedar.RecordMap{"n": cedar.Long(c.n)}), "labels": cedar.NewSet(labels...),
		}),
	}
	permits := cedar.NewPolicySet()
	for id, p := range policies.All() {
		if p.Effect() == cedar.Permit {
			permits.Add(id, p)
		}
	}
	permitted, _ := cedar.Authorize(permits, entities, request)
	decision, found := cedar.Authorize(policies, entities, request)
	if found.Errors != nil || permitted == cedar.Deny {
		return api.Deny
	} else if decision == cedar.Allow {
		return api.Allow
	}
	var outcomes []api.Outcome
	for _, reason := range found.Reasons {
		outcome := api.Deny
		for key := range policies.Get(reason.PolicyID).Annotations() {
			if key != "id" {
				outcome = api.Outcome(key)
			}
		}
		outcomes = append(outcomes, outcome)
	}
	return slices.MinFunc(outcomes, policy.Stronger)
}

func everyCall(caller api.Caller, tool string) (calls []plainCall) {
	for _, doc := range []string{"root", "sub", "leaf", "lone"} {
		for n := range 3 {
			calls = append(calls, plainCall{caller, tool, doc, n, nil}, plainCall{caller, tool, doc, n, []string{"a"}})
		}
	}
	return calls
}

func (c plainCall) request(set *policy.Set) policy.Request {
	return policy.Request{
		Caller: c.Caller, Tool: c.tool, Resources: []types.EntityUID{cedar.NewEntityUID("Doc", cedar.String(c.doc))},
		Input: map[string]any{"n": json.Number(fmt.Sprint(c.n))}, Facts: set.Facts, Labels: c.labels,
	}
}

func TestTheIndexAndTheListOfToolsAgreeWithPlainCedar(t *testing.T) {
	var entities cedar.EntityMap
	actions := `,{"uid":{"type":"Action","id":"destructive"},"attrs":{},"parents":[{"type":"Action","id":"write"}]}`
	for tool, effect := range map[string]string{"view": "read", "edit": "write", "erase": "destructive"} {
		actions += fmt.Sprintf(`,{"uid":{"type":"Action","id":%q},"attrs":{},"parents":[{"type":"Action","id":%q},{"type":"Action","id":"plugin:docs"}]}`, tool, effect)
	}
	testkit.Must(t, json.Unmarshal([]byte(strings.TrimSuffix(facts, "]")+actions+"]"), &entities))
	r, seen := rand.New(rand.NewPCG(3, 4)), map[any]int{}
	for round := range 400 {
		callerAlone := round%3 == 0
		policies := randomRules(r, callerAlone)
		set := load(t, policies)
		reference, _ := cedar.NewPolicySetFromBytes("", []byte(policies))
		for range 5 {
			caller, tool := api.Caller{User: string(rune('a' + r.IntN(3))), Agent: string(rune('x' + r.IntN(2)))}, []string{"view", "edit", "erase"}[r.IntN(3)]
			outlook, callable := set.Foresee(caller, tool, set.Facts), false
			for _, c := range everyCall(caller, tool) {
				want := plain(reference, entities, c)
				seen[want]++
				callable = callable || want != api.Deny
				if d, err := set.Decide(c.request(set)); err != nil || d.Outcome != want || policy.Stronger(want, outlook.Best) > 0 || policy.Stronger(want, outlook.Worst) < 0 {
					t.Fatalf("%+v: got %+v, %v, within %s to %s; Cedar has %s\n%s", c, d, err, outlook.Best, outlook.Worst, want, policies)
				}
				checkHidden(t, set, c, want, seen)
			}
			if outlook.Worst != api.Deny {
				seen["bounded"]++
			}
			// Where rules turn on the call, a tool may be listed although no call can satisfy them.
			listed := set.Could(caller, tool, set.Facts)
			if seen[[2]bool{listed, callable}]++; callable && !listed || callerAlone && listed != callable {
				t.Fatalf("%v %s: listed is %t, and Cedar has %t\n%s", caller, tool, listed, callable, policies)
			}
		}
	}
	for _, kind := range []any{api.Allow, api.Warn, api.Escalate, api.Defer, api.Deny, [2]bool{true, true}, [2]bool{false, false}, "judged", "unjudged", "bounded"} {
		if seen[kind] < 40 {
			t.Errorf("%v came up %d times, which proves little", kind, seen[kind])
		}
	}
	if inVain := seen[[2]bool{true, false}]; inVain > seen[[2]bool{true, true}]/10 {
		t.Errorf("%d tools were listed in vain: %v", inVain, seen)
	}
}

// checkHidden holds a call whose argument is only a digest to the outcome that it has with the argument, or none.
func checkHidden(t *testing.T, set *policy.Set, c plainCall, want api.Outcome, seen map[any]int) {
	r := c.request(set)
	r.Input["n"], r.Hidden = registry.Hidden{}, []string{"n"}
	switch d, err := set.Decide(r); {
	case errors.As(err, new(*policy.HiddenError)):
		seen["unjudged"]++
	case err != nil || d.Outcome != want:
		t.Fatalf("%+v, hidden: got %+v, %v, want %s", c, d, err, want)
	default:
		seen["judged"]++
	}
}
