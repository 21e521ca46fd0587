package host_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func (r *rig) authorize(p api.Proposal) string {
	r.t.Helper()
	capability, result := r.Authorize(r.t.Context(), staff, p)
	r.want(result, "")
	return capability
}

func (r *rig) issuer() *capabilities.Issuer {
	ring, err := r.node.Ring()
	testkit.Must(r.t, err)
	return ring.Issuer(r.clock.Now())
}

func payloadOf(t *testing.T, capability string) []byte {
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(capability, ".")[1])
	testkit.Must(t, err)
	return payload
}

func TestExecuteChecksEveryBindingAndAFailedCheckSpendsNothing(t *testing.T) {
	r := newRig(t, nil)
	p := proposal("notification_send", mail("a@corp.example"))
	capability := r.authorize(p)
	refused := func(caller api.Caller, p api.Proposal, capability string, want *capabilities.Error) {
		t.Helper()
		r.wantStages(r.want(r.Execute(t.Context(), caller, p, capability), api.Code(want.Code)), "proposal capability")
	}

	refused(api.Caller{User: "u-2001", Agent: staff.Agent}, p, capability, capabilities.ErrSubject)
	refused(api.Caller{User: staff.User}, p, capability, capabilities.ErrAgent)
	refused(staff, proposal("calculator", `{"operation":"add","a":"1","b":"2"}`), capability, capabilities.ErrTool)
	refused(staff, proposal(p.Tool, mail("a@blocked.example")), capability, capabilities.ErrResource)
	refused(staff, proposal(p.Tool, mail("b@corp.example")), capability, capabilities.ErrArguments)
	refused(staff, p, "", capabilities.ErrMalformed)
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","typ":"`+capabilities.Type+`"}`)) + "." + strings.Split(capability, ".")[1] + "."
	refused(staff, p, unsigned, capabilities.ErrSignature)
	for want, change := range map[*capabilities.Error]func(*capabilities.Claims){
		capabilities.ErrIssuer:      func(c *capabilities.Claims) { c.Issuer = "https://other.example" },
		capabilities.ErrAudience:    func(c *capabilities.Claims) { c.Audience = "billing" },
		capabilities.ErrScope:       func(c *capabilities.Claims) { c.Scope = "mail:send" },
		capabilities.ErrModule:      func(c *capabilities.Claims) { c.Module = capabilities.Digest(nil) },
		capabilities.ErrPolicy:      func(c *capabilities.Claims) { c.Policy = capabilities.Digest(nil) },
		capabilities.ErrNotYetValid: func(c *capabilities.Claims) { c.NotBefore += 3600 },
		capabilities.ErrExpired:     func(c *capabilities.Claims) { c.Expires = c.NotBefore },
	} {
		var claims capabilities.Claims
		testkit.Must(t, json.Unmarshal(payloadOf(t, capability), &claims))
		change(&claims)
		changed, err := r.issuer().Issue(&claims)
		testkit.Must(t, err)
		refused(staff, p, changed, want)
	}
	other, _ := r.open()
	defer other.Close()
	r.want(other.Execute(t.Context(), staff, p, capability), api.Code(capabilities.ErrHolder.Code))
	r.wantRequests(0)

	r.wantStages(r.want(r.Execute(t.Context(), staff, p, capability), ""), "proposal decision capability decision effect execution")
	for _, spelling := range []string{capability, capability + "==", capability + "\n"} {
		if result := r.Execute(t.Context(), staff, p, spelling); !strings.HasPrefix(string(result.Code), "capability.") {
			t.Errorf("a replay gave %+v", result)
		}
	}
	r.wantRequests(1)
}

func TestACapabilityIsSpentOnceAndExpires(t *testing.T) {
	r := newRig(t, nil)
	p := proposal("calculator", `{"operation":"add","a":"1","b":"2"}`)
	capability := r.authorize(p)
	var runs atomic.Int32
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if result := r.Execute(t.Context(), staff, p, capability); result.Status == api.Success {
				runs.Add(1)
			} else if string(result.Code) != capabilities.ErrReplayed.Code {
				t.Errorf("got %+v", result)
			}
		})
	}
	if group.Wait(); runs.Load() != 1 {
		t.Errorf("it ran %d times", runs.Load())
	}
	capability = r.authorize(p)
	r.clock.Advance(capabilities.Lifetime + time.Second)
	r.want(r.Execute(t.Context(), staff, p, capability), api.Code(capabilities.ErrExpired.Code))
}

func TestTwoCapabilitiesCannotShareAnApproval(t *testing.T) {
	r := newRig(t, nil)
	p := proposal("notification_send", mail(partner))
	if capability, result := r.Authorize(t.Context(), staff, p); capability != "" {
		t.Fatal("a pending call has a capability")
	} else {
		r.accept(result, staff.User)
	}
	first, second := r.authorize(p), r.authorize(p)
	if result := r.want(r.Execute(t.Context(), staff, p, first), ""); result.Outcome != api.Acknowledge {
		t.Errorf("the outcome is %s", result.Outcome)
	}
	r.want(r.Execute(t.Context(), staff, p, second), api.ApprovalSpent)
	r.wantRequests(1)
}

func TestLimitsAndBrokenPlugins(t *testing.T) {
	r := newRig(t, files{
		"toolgate.yaml":        settings + "  probe: {limits: {output: 1KiB, memory: 32MiB}}\n  slow: {limits: {timeout: 2s}}\n",
		"policies/probe.cedar": `permit (principal, action, resource);`,
		"plugins/slow/plugin.yaml": `
name: slow
tools:
  - {name: slow, export: fetch, effect: read, input: {type: object, properties: {then: {type: string}}}}
  - {name: liar, export: relay, effect: read, output: {type: object, required: [total]}}
`,
		"plugins/junk/plugin.yaml": "name: junk\ntools: [{name: junk}]",
		"plugins/junk/plugin.wasm": "not a module",
	})
	r.want(r.call("slow", `{"then":"spin"}`), api.ToolTimeout, "limits.timeout")
	r.want(r.call("fetch", `{"then":"hoard"}`), api.ToolLimit, "limits.memory")
	r.want(r.call("fetch", `{"then":"exit"}`), api.ToolFailed, "status 7")
	r.want(r.call("junk", `{}`), api.ToolFailed, "not a valid WebAssembly")
	r.want(r.call("liar", `{}`), api.ToolFailed, `"total" is missing`)
	// An output schema does not hide the tool's own error.
	r.want(r.call("fetch", `{"then":"fail"}`), api.ToolFailed, "it went wrong")

	fits := strings.Repeat("x", 1024-len(`{"text":""}`))
	r.want(r.call("echo", `{"text":"`+fits+`"}`), "", fits)
	r.want(r.call("echo", `{"text":"`+fits+`x"}`), api.ToolLimit, "limits.output")
	if result := r.want(r.call("say", `{"text":"plain \"text\""}`), ""); string(result.Output) != `plain "text"` {
		t.Errorf("the model reads %s", result.Output)
	}
}

func TestAClosedHostRunsNothing(t *testing.T) {
	r := newRig(t, nil)
	testkit.Must(t, r.Close())
	r.want(r.Call(t.Context(), staff, proposal("notification_send", mail("a@corp.example"))), api.HostUnavailable)
	r.wantRequests(0)
}
