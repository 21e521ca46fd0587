package host_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const sum = `{"operation":"add","a":"1","b":"2"}`

func TestADeadResolverDefersCalls(t *testing.T) {
	r := resolverRig(t, "")
	r.write(files{"mood": "die"})
	r.want(r.call("calculator", sum), "")
	if started := r.notes("pids"); len(started) != 0 {
		t.Errorf("a call that needs no facts of its types started it: %v", started)
	}
	const calls = 30
	for range calls {
		r.want(r.notify(colleague), api.PolicyDeferred, "facts-unavailable")
	}
	r.wantRequests(0)
	if starts, logged := len(r.notes("pids")), strings.Count(r.logged(), "an extension failed"); starts >= calls || logged != 1 {
		t.Errorf("%d calls started it %d times, and %d failures were logged", calls, starts, logged)
	}
	r.write(files{"mood": ""})
	r.recovers()
}

func TestAKilledExtensionIsRestarted(t *testing.T) {
	r := resolverRig(t, "")
	r.want(r.notify(colleague), "")
	r.killPuppet()
	r.awaitLog("signal: killed")
	r.want(r.notify(colleague), "")
	if pids := r.notes("pids"); len(pids) != 2 {
		t.Errorf("it ran as %v", pids)
	}
	if r.noPuppetRuns() {
		t.Error("it is not running")
	}
	if r.stop(); !r.noPuppetRuns() {
		t.Error("it outlived Close")
	}
}

func TestAHungExtensionIsKilledAtItsDeadline(t *testing.T) {
	r := resolverRig(t, "timeout: 300ms")
	r.recovers()
	r.write(files{"mood": "hang"})
	r.want(r.notify(colleague), api.PolicyDeferred)
	r.awaitLog("did not answer within 300ms")
	testkit.Eventually(r.t, "it is killed", r.noPuppetRuns)
	r.write(files{"mood": ""})
	r.recovers()
}

func TestAnExtensionWhoseServiceIsSlowIsNotKilled(t *testing.T) {
	r := resolverRig(t, "")
	r.want(r.notify(colleague), "")
	r.write(files{"mood": "wait"})
	r.want(r.notify(colleague), api.PolicyDeferred)
	r.awaitLog("extension puppet: the service is slow")
	r.write(files{"mood": ""})
	r.want(r.notify(colleague), "")
	if pids := r.notes("pids"); len(pids) != 1 {
		t.Errorf("it ran as %v", pids)
	}
}

func TestAPanicFailsOnlyItsOwnRequest(t *testing.T) {
	r := resolverRig(t, "")
	r.want(r.notify("a@panic.example"), api.PolicyDeferred)
	r.awaitLog("it panicked: out of range")
	if r.want(r.notify(colleague), ""); len(r.notes("pids")) != 1 {
		t.Errorf("it ran as %v", r.notes("pids"))
	}
}

func TestAResolverSpeaksOnlyOfWhatItWasAsked(t *testing.T) {
	r := resolverRig(t, "")
	r.want(r.notify("a@twice.example"), api.PolicyDeferred)
	r.awaitLog("more entities than were asked for")
	r.want(r.notify("a@user.example"), api.PolicyDeferred)
	r.awaitLog("does not have its type")
	r.wantRequests(0)
}

func TestADeadSecretProviderSendsNothing(t *testing.T) {
	r := puppetRig(t, "{extension: puppet, key: mail, cache: 1m}", "", "")
	r.sentWith("mail-for-FIRST-LOGIN-8D1F")
	r.write(files{"mood": "die"})
	r.sentWith("mail-for-FIRST-LOGIN-8D1F")
	r.clock.Advance(time.Minute)
	r.want(r.notify(colleague), api.SecretUnavailable, "mail_token")
	r.restart(nil)
	r.want(r.notify(colleague), api.SecretUnavailable, "mail_token")
	r.wantRequests(2)
	r.write(files{"mood": ""})
	r.recovers()
}

func TestAProvidedSecretIsFetchedOnceAndKnownBeforeUse(t *testing.T) {
	r := puppetRig(t, "{extension: puppet}", "", "")
	const value = "mail_token-for-FIRST-LOGIN-8D1F"
	testkit.Eventually(r.t, "it is recognised", func() bool { return r.node.Current().Secrets.In([]byte(value)) })
	r.want(r.notify(value+"@corp.example"), api.InputInvalid, "one of the host's secrets")
	r.clock.Advance(5 * time.Minute)
	var calls sync.WaitGroup
	for i := range 10 {
		calls.Go(func() {
			if got := r.Call(t.Context(), staff, proposal("notification_send", mail(fmt.Sprint(i, colleague)))); got.Status != api.Success {
				t.Errorf("got %+v", got)
			}
		})
	}
	if calls.Wait(); len(r.notes("asked")) != 2 {
		t.Errorf("it was asked for %v", r.notes("asked"))
	}
}

func TestARotatedCredentialReachesTheExtension(t *testing.T) {
	r := puppetRig(t, "{extension: puppet, key: mail}", "timeout: 1s", "")
	r.sentWith("mail-for-FIRST-LOGIN-8D1F")
	r.write(files{"login": "second-login"})
	r.clock.Advance(5 * time.Minute)
	r.sentWith("mail-for-SECOND-LOGIN")
	if r.stop(); !r.noPuppetRuns() {
		t.Error("one of its processes outlived Close")
	}
}

func TestAWrongChecksumNeverRuns(t *testing.T) {
	r := resolverRig(t, "")
	r.want(r.notify(colleague), "")
	const changed = "#!/bin/sh\necho yes > ran\n"
	r.write(files{"ext/puppet": changed})
	r.killPuppet()
	r.awaitLog("signal: killed")
	r.want(r.notify(colleague), api.PolicyDeferred)
	r.awaitLog("sha256: " + digestOf(changed))
	if _, err := host.Open(t.Context(), r.handOver()); err == nil || !strings.Contains(err.Error(), "sha256: "+digestOf(changed)) {
		t.Errorf("got %v", err)
	}
	if len(r.notes("ran")) > 0 {
		t.Error("it ran")
	}
}

func TestAProgramThatIsNoExtensionSaysWhy(t *testing.T) {
	r := resolverRig(t, "")
	const broken = "#!/bin/sh\necho no library >&2; exit 7\n"
	r.restart(files{"ext/puppet": broken, "toolgate.yaml": strings.Replace(testkit.ReadFile(t, r.path("toolgate.yaml")),
		digestOf(testkit.ReadFile(t, r.path("ext/puppet"))), digestOf(broken), 1)})
	r.want(r.notify(colleague), api.PolicyDeferred)
	r.awaitLog("exit status 7, after printing: no library")
}

func TestAnExtensionInheritsNothingAndEndsWithItsHost(t *testing.T) {
	r := puppetRig(t, "{extension: puppet}", "", "")
	self, err := os.Executable()
	testkit.Must(t, err)
	command := exec.CommandContext(t.Context(), self)
	command.Dir, command.Env = r.handOver(), append(os.Environ(), "TEST_ROLE=host", "HOST_ONLY=yes")
	in, err := command.StdinPipe()
	testkit.Must(t, err)
	out, err := command.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, command.Start())
	lines := bufio.NewScanner(out)
	lines.Scan()
	testkit.Eventually(r.t, "it runs", func() bool { return !r.noPuppetRuns() })
	// An extension that shared the host's input would take some of these.
	for i := range 200 {
		fmt.Fprintln(in, i)
		if lines.Scan(); lines.Text() != fmt.Sprint(i) {
			t.Fatalf("the host read %q, want %d", lines.Text(), i)
		}
	}
	seen := strings.Join(r.notes("surroundings"), " ")
	if !strings.Contains(seen, "TEST_ROLE=puppet") || strings.Contains(seen, "HOST_ONLY") || strings.Contains(seen, "HOME=") || strings.Contains(seen, puppetToken) {
		t.Errorf("it saw %s", seen)
	}
	testkit.Must(t, command.Process.Kill())
	_ = command.Wait()
	testkit.Eventually(r.t, "it ends", r.noPuppetRuns)
}

func TestASecretIsRefusedInAnExtensionsEnvironment(t *testing.T) {
	r := resolverRig(t, "")
	r.write(files{"toolgate.yaml": strings.Replace(testkit.ReadFile(t, r.path("toolgate.yaml")), "env: {", "env: {LOGIN: "+puppetToken+", ", 1)})
	if _, err := host.Open(t.Context(), r.handOver()); !strings.Contains(fmt.Sprint(err), "in the extension's config instead") {
		t.Errorf("got %v", err)
	}
}

func TestAHungSecretProviderHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	r := puppetRig(t, "{extension: puppet}", "timeout: 24h", "")
	r.restart(files{"mood": "hang"})
	r.want(r.call("calculator", sum), "")
}

func TestWhatAnExtensionPrintsIsScrubbedAndBounded(t *testing.T) {
	r := resolverRig(t, "")
	r.write(files{"mood": "confide"})
	r.want(r.notify(colleague), "")
	r.awaitLog("the token is [redacted]")
	r.write(files{"mood": "blab"})
	r.want(r.notify(colleague), api.PolicyDeferred)
	for _, text := range []string{"refused with [redacted]", "is left out", "prints too much"} {
		r.awaitLog(text)
	}
	if logged := r.logged(); strings.Contains(logged, puppetToken[:5]) || strings.Count(logged, "chatter") > 1000 {
		t.Errorf("the log has %.3000s", logged)
	}
}

func TestTheExampleExtension(t *testing.T) {
	r := newRig(t, nil)
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", r.path("ext/domains"), "../examples/extension").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	declare := func(config, uses string) {
		r.restart(files{"policies/types.cedarschema": domainSchema, "toolgate.yaml": settings + fmt.Sprintf(
			"facts: [domains]\n%s\nextensions: {domains: {path: ext/domains, sha256: %s, types: [Domain], config: %s}}",
			uses, digestOf(testkit.ReadFile(t, r.path("ext/domains"))), config)})
	}
	declare("{internal: [new.example]}", "")
	r.want(r.notify("a@new.example"), "")
	r.want(r.notify(colleague), api.ApprovalRequired)
	for _, c := range []struct{ config, uses, want string }{
		{"{}", "", "list the company's domains"},
		{"{internl: [a]}", "", "internl"},
		{"{internal: [a]}", "sinks: [domains]", "use it as a ledger sink, which it is not"},
	} {
		declare(c.config, c.uses)
		if got := r.node.Current().CheckExtensions(t.Context()); !strings.Contains(fmt.Sprint(got[0].Err), c.want) {
			t.Errorf("got %+v, want %s", got, c.want)
		}
		r.want(r.notify(colleague), api.PolicyDeferred)
	}
}
