package host_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workbench"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// bench has the workspace's files with a change, which is not made active.
func (r *rig) bench(change files) workbench.Bench {
	r.write(change)
	w, err := workspace.Load(r.dir)
	testkit.Must(r.t, err)
	return workbench.Bench{Workspace: w, Facts: func(func() []types.EntityUID) (types.EntityGetter, error) { return w.Policy.Facts, nil }}
}

func (r *rig) wantReplay(change files, span workbench.Span, want ...string) {
	r.t.Helper()
	streamed := 0
	total, err := r.bench(change).Replay(r.t.Context(), r.node.Store, span, func(workbench.Change) error { streamed++; return nil })
	testkit.Must(r.t, err)
	var got []string
	for _, g := range total.Groups {
		got = append(got, fmt.Sprintf("%s %s: %d %s>%s", g.Rule, g.Cause, g.Calls, g.From, g.To))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") || streamed != total.Changed+total.Unknown || total.Unchanged+streamed == 0 {
		r.t.Errorf("got %q in %+v\nwant %q", got, total, want)
	}
}

const onMail = `forbid (principal, action == Action::"notification_send", resource)`

func TestTheWorkbenchAgreesWithTheHost(t *testing.T) {
	f := refundFiles("")
	f["policies/more/entities.json"] = entities(entity("User:other", `"tenant":"a"`, "Group:staff"))
	f["policies/injection.cedar"] = testkit.Read(t, "policies/injection.cedar")
	f["toolgate.yaml"] = strings.NewReplacer("tools:\n", "tools:\n  calculator: {labels: [private, untrusted], scope: sums}\n",
		"refund, methods: POST}", `refund, methods: POST}, {url: "UPSTREAM/{principal.tenant}"}`).Replace(f["toolgate.yaml"])
	r := newRig(t, f)
	bench, outcomes := r.bench(nil), map[api.Outcome]bool{}
	for range 2 {
		for _, caller := range []api.Caller{staff, {User: "other", Agent: "a", Scopes: []string{"sums"}}, {User: "claimed", Groups: []string{"staff"}}, {User: "stranger"}} {
			for _, p := range []api.Proposal{
				proposal("notification_send", mail(colleague)), proposal("notification_send", mail(partner)), proposal("notification_send", mail("a@blocked.example")),
				proposal("notification_send", mail("a@new.example")), proposal("refund", `{"amount":300}`), proposal("calculator", addition),
			} {
				call := workbench.Call{Caller: caller, Tool: p.Tool, Input: p.Input, Now: r.clock.Now()}
				testkit.Must(t, bench.Recall(r.node.Store, &call))
				foreseen, _ := bench.Explain(call, false)
				result := r.Call(t.Context(), caller, p)
				recalled, err := bench.ExplainRecorded(t.Context(), r.node.Store, result.CorrelationID, false)
				testkit.Must(t, err)
				var reasons []string
				for _, reason := range result.Reasons {
					reasons = append(reasons, reason.ID)
				}
				if want := workbench.Describe(result.Outcome, reasons); workbench.Describe(foreseen.Outcome, foreseen.Reasons) != want || workbench.Describe(recalled.Outcome, recalled.Reasons) != want {
					t.Errorf("%s by %s is %s: got %+v and %+v", p.Input, caller.User, want, foreseen, recalled)
				}
				outcomes[result.Outcome] = true
			}
		}
	}
	if r.wantReplay(nil, workbench.Span{}); len(outcomes) != 5 {
		t.Errorf("only %v came up", outcomes)
	}
}

func TestReplayNamesTheRuleOfEachChange(t *testing.T) {
	r := newRig(t, nil)
	for _, recipient := range []string{colleague, colleague, partner, "a@blocked.example"} {
		r.notify(recipient)
	}
	r.direct(api.Caller{User: "stranger"}, "calculator", addition)
	r.want(r.call("calculator", addition), "")
	r.want(r.call("calculator", `{}`), api.InputInvalid)
	all := workbench.Span{}
	r.wantReplay(files{"policies/new.cedar": `@id("new") @escalate("security") ` + onMail + ";"}, all, "new matches now: 2 allow>escalate", "new matches now: 1 acknowledge>escalate")
	r.wantReplay(nil, workbench.Span{Tool: "calculator"})
	r.wantReplay(files{"policies/new.cedar": `@id("new") ` + onMail + ` when { context.now.toDate().offset(duration("106751991167d")) > context.now };`}, workbench.Span{User: staff.User},
		"new has an error: 2 allow>deny", "new has an error: 1 acknowledge>deny")
	r.wantReplay(files{"policies/new.cedar": "", "policies/calculator.cedar": `@id("new") permit (principal == User::"stranger", action, resource);`}, all,
		"new permits now: 1 deny>allow", "staff-calculate no longer permits: 1 allow>deny")
	r.wantReplay(files{"policies/calculator.cedar": testkit.Read(t, "policies/calculator.cedar"), "policies/notify.cedar": `permit (principal, action == Action::"notification_send", resource);`}, all,
		"blocklisted-domain no longer matches: 1 deny>allow", "external-recipient no longer matches: 1 acknowledge>allow")
}

func TestReplaySaysWhichCallsItCannotJudge(t *testing.T) {
	const say = `@id("new") forbid (principal, action == Action::"note", resource) `
	r := newRig(t, files{
		"plugins/notes/plugin.yaml": "name: notes\ntools: [{name: note, export: relay, input: {type: object, properties: {text: {type: string}, pin: {type: integer, writeOnly: true}, n: {type: array, items: {type: integer}}}}}]",
		"policies/notes.cedar":      `permit (principal, action == Action::"note", resource);`,
	})
	long := strings.Repeat("x", 2000)
	for _, input := range []string{`{"text":"x"}`, `{"text":"` + long + `"}`, `{"pin":1234}`, `{"n":[` + strings.Repeat("1,", 9000) + `1]}`} {
		r.Call(t.Context(), staff, api.Proposal{Tool: "note", Input: []byte(input), DryRun: true})
	}
	const unjudged = "new reads a value that is stored only as a digest: "
	replay := func(condition string, want ...string) {
		t.Helper()
		r.wantReplay(files{"policies/new.cedar": say + "when { " + condition + " };"}, workbench.Span{}, want...)
	}
	replay(`context.input has text && context.input.text like "x*"`, unjudged+"2 allow>unknown", "new matches now: 1 allow>deny")
	replay(`context.input has pin && context.input.pin == 1`, unjudged+"2 allow>unknown")
	replay(`context.input has pin`, "new matches now: 1 allow>deny", unjudged+"1 allow>unknown")
	replay(`context.input has text && context.input.text == "y" && principal == User::"other"`)
	replay(`true`, "new matches now: 4 allow>deny")
}

func TestReplayWorksOutBudgetsAndLabelsThatAreNew(t *testing.T) {
	f := refundFiles("")
	counted, rules := f["toolgate.yaml"], f["policies/pay.cedar"]
	f["toolgate.yaml"], _, _ = strings.Cut(counted, "usage:")
	f["policies/pay.cedar"], _, _ = strings.Cut(rules, "@id")
	r := newRig(t, f)
	for range 3 {
		r.want(r.refund("200"), "")
		r.want(r.notify(colleague), "")
	}
	r.clearLabels(false)
	r.want(r.notify(colleague), "")
	r.clock.Advance(23 * time.Hour)
	lately := r.clock.Now()
	r.want(r.refund("1"), "")
	r.clock.Advance(2 * time.Hour)
	r.want(r.refund("400"), "")
	r.wantReplay(files{"toolgate.yaml": counted, "policies/pay.cedar": rules}, workbench.Span{}, "daily-refunds matches now: 2 allow>escalate")
	r.wantReplay(nil, workbench.Span{Since: lately}, "daily-refunds matches now: 1 allow>escalate")
	r.wantReplay(files{
		"toolgate.yaml": strings.Replace(counted, "tools:\n", "tools:\n  refund: {labels: money}\n", 1), "policies/new.cedar": `@id("new") ` + onMail + ` when { context.labels.contains("money") };`,
	}, workbench.Span{Tool: "notification_send"}, "new matches now: 3 allow>deny")
}

func TestReplayJudgesEachDecisionOfACallAndCountsItOnce(t *testing.T) {
	r := newRig(t, refundFiles(""))
	noted := api.Proposal{Tool: "notification_send", Input: []byte(mail(partner)), RunID: "run"}
	r.Call(t.Context(), staff, noted)
	r.accept(r.Call(t.Context(), staff, noted), staff.User)
	r.clock.Advance(10 * time.Minute)
	later := r.clock.Now().Add(-time.Minute).UTC().Format("2006-01-02T15:04:05Z")
	r.want(r.notify(partner), "")
	mails := workbench.Span{Tool: "notification_send"}
	r.wantReplay(files{"policies/new.cedar": `@id("new") ` + onMail + ";"}, mails, "new matches now: 1 acknowledge>deny")
	r.wantReplay(files{"policies/new.cedar": `@id("new") ` + onMail + ` when { context.now > datetime("` + later + `") };`}, mails, "new matches now: 1 acknowledge>deny")

	first, second := proposal("refund", `{"amount":300}`), proposal("refund", `{"amount":301}`)
	one, two := r.authorize(first), r.authorize(second)
	r.want(r.Execute(t.Context(), staff, first, one), "")
	r.want(r.Execute(t.Context(), staff, second, two), api.Outdated)
	r.want(r.direct(api.Caller{User: "stranger"}, "refund", `{}`), api.PolicyDenied)
	refunds := workbench.Span{Tool: "refund"}
	r.wantReplay(nil, refunds)
	r.wantReplay(r.edited("policies/pay.cedar", `"security"`, `"staff"`), refunds, "daily-refunds asks [staff] in place of [security]: 1 escalate>escalate")
	r.wantReplay(r.edited("plugins/pay/plugin.yaml", "type: number", "type: number, maximum: 300"), refunds, "refund is gone, or no longer takes this input: 1 allow>invalid")
}

func TestReplayCountsByTheCandidatesCountersAndNoRepeatTwice(t *testing.T) {
	r := newRig(t, refundFiles(""))
	for range 2 {
		r.want(r.Call(t.Context(), staff, api.Proposal{Tool: "refund", Input: []byte(`{"amount":300}`), IdempotencyKey: "k"}), "")
	}
	r.clock.Advance(30 * time.Hour)
	last := r.want(r.refund("300"), "")
	r.wantReplay(r.edited("toolgate.yaml", "window: 24h", "window: 7d"), workbench.Span{}, "daily-refunds matches now: 1 allow>escalate")
	if e, err := r.bench(nil).ExplainRecorded(t.Context(), r.node.Store, last.CorrelationID, false); err != nil || !strings.Contains(fmt.Sprint(e.Lines()), "refunds is 600") {
		t.Errorf("got %v, %v", e.Lines(), err)
	}
}

func TestReplayShowsWhatALabelNoLongerStops(t *testing.T) {
	r := newRig(t, files{
		"toolgate.yaml": strings.Replace(settings, "tools:\n", "tools:\n  calculator: {labels: money}\n", 1), "policies/new.cedar": `@id("new") ` + onMail + ` when { context.labels.contains("money") };`,
	})
	r.want(r.call("calculator", addition), "")
	r.want(r.notify(colleague), api.PolicyDenied)
	r.wantReplay(files{"toolgate.yaml": settings}, workbench.Span{}, "new no longer matches: 1 deny>allow")
}

func TestAReportCountsOnlyTheAnswersThatWereGiven(t *testing.T) {
	r := newRig(t, files{"policies/new.cedar": `@id("new") @escalate("security") ` + onMail + ";"})
	r.accept(r.pending(), staff.User)
	report, err := workbench.Summarise(t.Context(), r.node.Store, workbench.Span{})
	if testkit.Must(t, err); report.Approvals[0].Accepted != 1 || report.Approvals[1].Rule != "new" || report.Approvals[1].Accepted != 0 {
		t.Errorf("got %+v and %+v", report.Approvals[0], report.Approvals[1])
	}
}

func TestAReportSumsUpTheLedger(t *testing.T) {
	r := newRig(t, nil)
	r.pending()
	r.clock.Advance(time.Minute)
	r.accept(r.pending(), staff.User)
	r.want(r.notify(partner), "")
	_, err := r.answer(r.notify("b@partner.example"), staff.User, false)
	testkit.Must(t, err)
	r.Call(t.Context(), staff, api.Proposal{Tool: "notification_send", Input: []byte(mail("c@partner.example")), DryRun: true})
	r.notify("a@new.example")
	r.notify("b@new.example")
	r.direct(api.Caller{User: "stranger"}, "calculator", addition)
	r.call("made-up", `{}`)
	report, err := workbench.Summarise(t.Context(), r.node.Store, workbench.Span{})
	testkit.Must(t, err)
	var got []string
	for _, table := range [][]*workbench.Outcomes{report.Tools, report.Rules, report.Missing} {
		for _, row := range table {
			got = append(got, fmt.Sprint(row.Name, " ", row.Outcomes))
		}
	}
	const want = `notification_send map[acknowledge:3 defer:2]; (unknown) map[invalid:1]; calculator map[deny:1]; ` +
		`external-recipient map[acknowledge:3]; staff-notify map[acknowledge:3]; facts-missing map[defer:2]; (no permit) map[deny:1]; ` +
		`Domain::"new.example" map[defer:2]; User::"stranger" map[deny:1]`
	if v := report.Approvals[0]; strings.Join(got, "; ") != want || report.Calls != 7 || report.DryRuns != 1 || v.Asked != 3 || v.Accepted != 1 || v.Rejected != 1 || v.MedianWait < 60 {
		t.Errorf("got %s\n%+v %+v", strings.Join(got, "; "), report, v)
	}
}

func TestADryRunServerRunsNothingAndLeavesTheOthersAlone(t *testing.T) {
	r := newRig(t, nil)
	r.write(files{"candidate/a.cedar": `@id("new") permit (principal, action, resource);`})
	r.options.Role, r.options.Candidates = node.Rehearsing, "candidate"
	trial, trialNode := r.open()
	defer trial.Close()
	try := func() api.Result { return trial.Call(t.Context(), staff, proposal("notification_send", mail(partner))) }
	if result := r.want(try(), ""); !*result.WouldExecute || !r.records(result.CorrelationID)[0].DryRun {
		t.Errorf("got %+v", result)
	}
	p := proposal("notification_send", mail(colleague))
	if capability, _ := trial.Authorize(t.Context(), staff, p); capability != "" {
		t.Error("it issued a capability")
	}
	r.want(trial.Execute(t.Context(), staff, p, r.authorize(p)), api.InputInvalid, "dry run")

	r.write(files{"candidate/b.cedar": `@escalate("security") forbid (principal, action, resource);`})
	testkit.Must(t, trial.Reload(t.Context()))
	if result := r.want(try(), api.ApprovalRequired); result.Approval != nil {
		t.Errorf("it opened %+v", result.Approval)
	}
	r.wantRequests(0)
	if reloaded, _ := ledger.Mentions(r.node.Store, "action", "reload", 100); reloaded || trialNode.Active() != r.node.Current().Workspace.Version {
		t.Error("it changed the active version")
	}
	r.want(r.notify(colleague), "")
}
