package cli_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A cluster is three servers, each with a folder of its own, which share only the database and the root key.
type cluster struct {
	*mailbox
	database *testkit.Postgres
	dirs     [3]string
	nodes    [3]atomic.Pointer[process]
	token    string
}

func newCluster(t *testing.T, policies ...string) *cluster {
	t.Parallel()
	c := &cluster{database: testkit.OwnPostgres(t), mailbox: newMailbox(t)}
	for i := range c.dirs {
		c.dirs[i] = testkit.Starter(t, testkit.Files{
			"toolgate.yaml":       "store: {secret: store}\nsecrets: {store: {file: store}}\npublic_url: https://gate.example\nusage: {mails: {tools: notification_send, window: 1h}}\n" + c.settings,
			"policies/more.cedar": strings.Join(policies, "\n"),
			"store":               c.database.URL,
			".toolgate/root.key":  testkit.RootKey,
		})
	}
	for i := range c.dirs {
		c.nodes[i].Store(launch(t, c.dirs[i], nil))
	}
	c.token = agentToken(t, c.dirs[0])
	for i := range c.nodes {
		want(t, c.node(i).started().notify(c.token, fmt.Sprint("first", i, "@corp.example")), "")
	}
	return c
}

func (c *cluster) node(i int) *process { return c.nodes[i%len(c.nodes)].Load() }

func TestThreeNodesAreOneHost(t *testing.T) {
	c := newCluster(t)
	_, keys := c.node(0).send("GET", c.node(0).url+"/.well-known/jwks.json", "")
	if _, others := c.node(2).send("GET", c.node(2).url+"/.well-known/jwks.json", ""); keys != others {
		t.Errorf("the keys are %s and %s", keys, others)
	}

	accept(t, c.dirs[1], want(t, c.node(0).notify(c.token, "one@partner.example"), api.ApprovalRequired))
	want(t, c.node(2).notify(c.token, "one@partner.example"), "")
	want(t, c.node(1).notify(c.token, "one@partner.example"), api.ApprovalRequired)

	accept(t, c.dirs[0], want(t, c.node(1).notify(c.token, "raced@partner.example"), api.ApprovalRequired))
	var racers sync.WaitGroup
	var ran atomic.Int32
	for i := range 100 {
		racers.Go(func() {
			if result := c.node(i).notify(c.token, "raced@partner.example"); result.Status == api.Success && !result.Replayed {
				ran.Add(1)
			} else if result.Status == "" || result.Code == api.HostUnavailable {
				t.Errorf("got %+v", result)
			}
		})
	}
	if racers.Wait(); ran.Load() != 1 || c.got()["raced@partner.example"] != 1 {
		t.Errorf("%d ran, and the service got %v", ran.Load(), c.got())
	}

	// A rollout that misses a node.
	for _, dir := range c.dirs[:2] {
		testkit.Write(t, dir, testkit.Files{"policies/stop.cedar": forbidMail})
	}
	if report := run(t, c.dirs[0], "reload"); !strings.Contains(report, "is active now") || strings.Count(report, "follows it") != 2 {
		t.Errorf("reload says %s", report)
	}
	for i, code := range []api.Code{api.PolicyDenied, api.PolicyDenied, api.PolicyDeferred} {
		if want(t, c.node(i).notify(c.token, "late@corp.example"), code); c.node(i).ready() != (i < 2) {
			t.Errorf("node %d is wrongly ready, or not", i)
		}
	}
	testkit.Must(t, c.node(2).Process.Signal(syscall.SIGHUP))
	c.node(2).await("which has been replaced")
	testkit.Eventually(t, "doctor names the node", func() bool { return strings.Count(run(t, c.dirs[0], "doctor"), "defers its calls") == 1 })
	testkit.Write(t, c.dirs[2], testkit.Files{"policies/stop.cedar": forbidMail})
	testkit.Eventually(t, "it catches up", c.node(2).ready)

	run(t, c.dirs[2], "token", "revoke", c.token)
	for i := range c.nodes {
		wantRefused(t, c.node(i).call(c.token, "calculator", sum))
	}
}

func TestANodeNeedsTheRootKeyWhichTheDatabaseNeverHas(t *testing.T) {
	t.Parallel()
	database := testkit.OwnPostgres(t)
	settings := testkit.Files{"toolgate.yaml": "store: " + database.URL + "\n" + newMailbox(t).settings}
	first, second := testkit.Starter(t, settings), testkit.Starter(t, settings)
	set := toolgate(t, first, "secret", "set", "a")
	set.Stdin = strings.NewReader("first-s3cret")
	testkit.Must(t, set.Run())
	if output, err := toolgate(t, second, "token", "list").CombinedOutput(); err == nil || !strings.Contains(string(output), "root.key is missing") {
		t.Errorf("got %s, %v", output, err)
	}

	key := filepath.Join(first, ".toolgate/root.key")
	p := launch(t, second, []string{"TOOLGATE_ROOT_KEY_FILE=" + key}).started()
	if result := p.notify(agentToken(t, first), "first-s3cret@corp.example"); !strings.Contains(result.Message, "one of the host's secrets") {
		t.Errorf("the second node cannot open the first one's secret: %+v", result)
	}
	dump, err := exec.CommandContext(t.Context(), "pg_dump", database.URL).Output()
	testkit.Must(t, err)
	root := strings.TrimSpace(testkit.ReadFile(t, key))
	for _, private := range []string{root, "AGE-SECRET-KEY", "first-s3cret"} {
		if strings.Contains(string(dump), private) || strings.Contains(string(dump), fmt.Sprintf("%x", private)) {
			t.Errorf("the database has %.10s", private)
		}
	}
	if _, err := os.Stat(filepath.Join(second, ".toolgate/toolgate.db")); err == nil || !strings.Contains(string(dump), "COPY public.secrets") {
		t.Error("the state is not in PostgreSQL")
	}
}

func TestRacesAcrossThreeNodes(t *testing.T) {
	c := newCluster(t, `forbid (principal, action == Action::"notification_send", resource) when { context.usage.mails > 30 };`)
	race := func(call func(i int) api.Result) (ran int32) {
		var racers sync.WaitGroup
		for i := range 100 {
			racers.Go(func() {
				if result := call(i); result.Status == api.Success && !result.Replayed {
					atomic.AddInt32(&ran, 1)
				} else if result.Status == "" || result.Status == api.Error || result.Code == api.HostUnavailable {
					t.Errorf("got %+v", result)
				}
			})
		}
		racers.Wait()
		return ran
	}
	if ran := race(func(i int) api.Result {
		return c.node(i).call(c.token, "notification_send", mail("keyed@corp.example"), "Idempotency-Key", "k")
	}); ran != 1 || c.got()["keyed@corp.example"] != 1 {
		t.Errorf("under one key, %d ran, and the service got %v", ran, c.got())
	}

	_, key, _ := ed25519.GenerateKey(nil)
	holder, err := capabilities.NewProver(key)
	testkit.Must(t, err)
	post := func(i int, path, capability string) (answer struct {
		api.Result
		Capability string
	}) {
		proof, _ := holder.Prove("POST", "https://gate.example"+path, capability, time.Now())
		_, body := c.node(i).send("POST", c.node(i).url+path, fmt.Sprintf(`{"tool":"notification_send","input":%s,"capability":%q}`, mail("held@corp.example"), capability),
			"Authorization", "Bearer "+c.token, "DPoP", proof)
		_ = json.Unmarshal([]byte(body), &answer)
		return answer
	}
	capability := post(0, "/v1/authorize", "").Capability
	run(t, c.dirs[1], "keys", "rotate")
	if ran := race(func(i int) api.Result { return post(i, "/v1/execute", capability).Result }); ran != 1 || c.got()["held@corp.example"] != 1 {
		t.Errorf("under one capability, %d ran, and the service got %v", ran, c.got())
	}

	// Five are sent so far.
	if ran := race(func(i int) api.Result { return c.node(i).notify(c.token, fmt.Sprint(i, "@corp.example")) }); ran != 25 || len(c.got()) != 30 {
		t.Errorf("with a budget of 30, %d more ran, and the service got %d", ran, len(c.got()))
	}
	run(t, c.dirs[2], "revoke", "tool", "calculator")
	for i := range c.nodes {
		want(t, c.node(i).call(c.token, "calculator", sum), api.Revoked)
	}
	run(t, c.dirs[0], "audit", "verify")
}

func TestNoEffectOrAnswerLacksItsRecordThroughCrashes(t *testing.T) {
	c := newCluster(t)
	load := startLoad(t, c.mailbox, c.token, c.node)
	for i := range 2 {
		load.progress(100)
		c.node(i).kill()
		load.progress(100)
		c.database.Crash()
		testkit.Eventually(t, "a node says that it is not ready", func() bool { return !c.node(2).ready() })
		c.database.Start()
		c.nodes[i].Store(serve(t, c.dirs[i]))
	}
	load.progress(100)
	load.audit(c.dirs[0])
}
