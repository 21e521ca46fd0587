package host_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
)

// timeCallers reports the rate at which one caller, and then 32, repeat a call.
func timeCallers(b *testing.B, name string, call func() api.Result) {
	checked := func() {
		if result := call(); result.Status != api.Success {
			b.Errorf("%s: %+v", name, result)
		}
	}
	checked()
	b.Run(name+"/1", func(b *testing.B) {
		for b.Loop() {
			checked()
		}
	})
	b.Run(name+"/32", func(b *testing.B) {
		b.SetParallelism(max(32/runtime.GOMAXPROCS(0), 1))
		b.RunParallel(func(calls *testing.PB) {
			for calls.Next() {
				checked()
			}
		})
	})
}

// BenchmarkSequence times a small call under each kind of limit on a sequence.
func BenchmarkSequence(b *testing.B) {
	for _, c := range []struct{ name, settings, forbidWhen string }{
		{"none", "", "context.egress"},
		{"rate", "rates: [{per: user, rate: 1000000/s, concurrency: 100}]", "context.egress"},
		{"budget", "usage: {calls: {window: 1h}}", "context.usage.calls > 1000000000"},
		{"label", "tools: {calculator: {labels: [private]}}", `context.labels.contains("untrusted")`},
	} {
		r := openRig(b, files{"toolgate.yaml": c.settings, "policies/notify.cedar": "", "policies/a.cedar": fmt.Sprintf("forbid (principal, action, resource) when { %s };", c.forbidWhen)})
		timeCallers(b, c.name, func() api.Result { return r.Call(b.Context(), staff, proposal("calculator", addition)) })
		r.stop()
	}
}

// BenchmarkV1 times a small call with each kind of token, and in two halves.
func BenchmarkV1(b *testing.B) {
	const base, body = "https://gate.example", `{"tool":"calculator","input":` + addition
	p, holder := newProvider(b), newProver(b)
	r := openRig(b, files{"toolgate.yaml": settings + fmt.Sprintf("public_url: %s\noidc: {issuer: %q}", base, p.URL)})
	own, provided := r.token(staff), p.token(login{user: staff.User})
	timeCallers(b, "token", func() api.Result { return r.add(own).Result })
	timeCallers(b, "oidc", func() api.Result { return r.add(provided).Result })
	proven := func(path, capability string) reply {
		proof, _ := holder.Prove("POST", base+path, capability, r.clock.Now())
		return r.post(own, path, fmt.Sprintf(`%s,"capability":%q}`, body, capability), "DPoP", proof)
	}
	timeCallers(b, "halves", func() api.Result { return proven("/v1/execute", proven("/v1/authorize", "").Capability).Result })
}

// BenchmarkTypeScript has the same tool in both languages take turns, and fails if a small call costs over twice as much in TypeScript.
func BenchmarkTypeScript(b *testing.B) {
	r := scriptRig(b, "")
	for _, size := range []int{100, 64 << 10, 1<<20 - 100} {
		for _, callers := range []int{1, 32} {
			input := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", size))
			round := func(tool string) time.Duration {
				began := time.Now()
				var group sync.WaitGroup
				for range callers {
					group.Go(func() {
						for range 1 + 2000/size {
							if result := r.Call(b.Context(), staff, proposal(tool, input)); string(result.Output) != input {
								b.Errorf("%s: %.200v", tool, result)
							}
						}
					})
				}
				group.Wait()
				return time.Since(began) / time.Duration(callers*(1+2000/size))
			}
			b.Run(fmt.Sprint(size, "B/", callers), func(b *testing.B) {
				round("echo")
				round("js_echo")
				var inGo, inScript time.Duration
				for b.Loop() {
					inGo, inScript = inGo+round("echo"), inScript+round("js_echo")
				}
				ratio := float64(inScript) / float64(inGo)
				b.ReportMetric(float64(inGo.Microseconds())/float64(b.N), "go-µs/call")
				b.ReportMetric(float64(inScript.Microseconds())/float64(b.N), "ts-µs/call")
				if b.ReportMetric(ratio, "ts/go"); size == 100 && ratio > 2 {
					b.Errorf("a call costs %.1f times as much in TypeScript", ratio)
				}
			})
		}
	}
}
