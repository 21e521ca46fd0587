package policy_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const round = 30_000

// company has ten rules for each tool. Its entities are ten groups, and users and documents in equal parts.
func company(b *testing.B, tools, entities int) (decide func(distinct int)) {
	var manifest, rules, facts strings.Builder
	settings, people := map[string]config.Tool{}, (entities-10)/2
	for tool := range tools {
		fmt.Fprintf(&manifest, "\n  - {name: t%d, input: {type: object, required: [n], properties: {n: {type: integer}}}}", tool)
		settings[fmt.Sprint("t", tool)] = config.Tool{Resource: &config.Resource{Type: "Doc", ID: []config.Template{{Texts: []string{"x"}}}}}
		for i := range 5 {
			fmt.Fprintf(&rules, `permit (principal in Group::"g%d", action == Action::"t%d", resource) when { principal.tenant == resource.tenant };
				@warn("w") forbid (principal, action == Action::"t%[2]d", resource) when { context.input.n > %d };`+"\n", i, tool, 1000*(i+1)+tool)
		}
	}
	for i := range 10 {
		fmt.Fprintf(&facts, `,{"uid":{"type":"Group","id":"g%d"},"attrs":{},"parents":[]}`, i)
	}
	for i := range people {
		fmt.Fprintf(&facts, `,{"uid":{"type":"User","id":"u%d"},"attrs":{"tenant":"a"},"parents":[{"type":"Group","id":"g%d"}]}
			,{"uid":{"type":"Doc","id":"d%[1]d"},"attrs":{"tenant":"a"},"parents":[]}`, i, i%5)
	}
	report, m, began := &config.Report{}, &config.Manifest{}, time.Now()
	config.Decode("plugin.yaml", []byte("name: docs\ntools:"+manifest.String()), m, report)
	set := policy.Load(policy.Source{
		Tools:    registry.Load([]*config.Manifest{m}, settings, report),
		Policies: []policy.File{{Name: "a.cedar", Content: []byte(rules.String())}},
		Entities: []policy.File{{Name: "entities.json", Content: []byte("[" + facts.String()[1:] + "]")}},
	}, report)
	testkit.Must(b, report.Err())
	b.Logf("%d rules and %d entities load in %v", len(set.Rules()), len(set.Facts), time.Since(began).Round(time.Millisecond))

	r, requests := rand.New(rand.NewPCG(1, 2)), make([]policy.Request, round)
	for i := range requests {
		requests[i] = policy.Request{
			Caller: api.Caller{User: fmt.Sprint("u", r.IntN(people))}, Tool: fmt.Sprint("t", r.IntN(tools)), Facts: set.Facts,
			Resources: []types.EntityUID{types.NewEntityUID("Doc", types.String(fmt.Sprint("d", r.IntN(people))))}, Input: map[string]any{"n": json.Number("1")},
		}
	}
	return func(distinct int) {
		for i := range round {
			if d, err := set.Decide(requests[i%distinct]); d.Outcome != api.Allow {
				b.Fatal(d, err)
			}
		}
	}
}

// BenchmarkDecide has 10 rules take turns with 10,000 that are spread over 1,000 tools, with 100,000 entities.
func BenchmarkDecide(b *testing.B) {
	sizes := []func(int){company(b, 1, 20), company(b, 1000, 100_000)}
	// When no call is like another, the rules and facts are never in the processor's cache. That is shown, and has no bound.
	for _, distinct := range []int{100, round} {
		b.Run(fmt.Sprint(distinct, "-calls"), func(b *testing.B) {
			var took [2][]float64
			for b.Loop() {
				for range 7 {
					for i, decide := range sizes {
						began := time.Now()
						decide(distinct)
						took[i] = append(took[i], float64(time.Since(began).Microseconds())/round)
					}
				}
			}
			median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
			small, large := median(took[0]), median(took[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small, "µs/small")
			b.ReportMetric(large, "µs/large")
			if b.ReportMetric(large/small, "ratio"); large > 2*small && distinct < round {
				b.Errorf("a decision takes %.1f µs among 10,000 rules, and %.1f among 10", large, small)
			}
		})
	}
}
