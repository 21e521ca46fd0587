package cli_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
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

const rootKey = "5d1f0c8e7b6a49382716f5e4d3c2b1a09f8e7d6c5b4a39281706f5e4d3c2b1a0"

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{database: testkit.OwnPostgres(t), mailbox: newMailbox(t)}
	for i := range c.dirs {
		c.dirs[i] = testkit.Starter(t, testkit.Files{
			"toolgate.yaml":      "store: {secret: store}\nsecrets: {store: {file: store}}\npublic_url: https://gate.example\n" + c.settings,
			"store":              c.database.URL,
			".toolgate/root.key": rootKey,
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

func TestNoEffectOrAnswerLacksItsRecordThroughCrashes(t *testing.T) {
	c := newCluster(t)
	var answers sync.Map
	var successes atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer done.Store(true)
	for client := range 12 {
		clients.Go(func() {
			balancer := rand.New(rand.NewPCG(1, uint64(client)))
			for i := 0; !done.Load(); i++ {
				recipient := fmt.Sprintf("c%d-%d@corp.example", client, i)
				tool, input := "notification_send", mail(recipient)
				if client%3 == 0 {
					tool, input = "calculator", sum
				}
				result := c.node(balancer.IntN(3)).call(c.token, tool, input)
				switch {
				case result.Status == api.Success:
					answers.Store(result.CorrelationID, result)
					successes.Add(1)
				case result.Status == api.Blocked && c.got()[recipient] > 0:
					t.Errorf("%s was sent, and the answer is %+v", recipient, result)
				default:
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	progress := func() {
		goal := successes.Load() + 100
		testkit.Eventually(t, "calls succeed", func() bool { return successes.Load() > goal })
	}
	for i := range 2 {
		progress()
		c.node(i).kill()
		progress()
		c.database.Crash()
		testkit.Eventually(t, "a node says that it is not ready", func() bool { return !c.node(2).ready() })
		c.database.Start()
		c.nodes[i].Store(serve(t, c.dirs[i]))
	}
	progress()
	done.Store(true)
	clients.Wait()

	recipients, announced, finished := map[string]string{}, map[string]bool{}, map[string]bool{}
	for _, r := range records(t, c.dirs[0]) {
		switch r.Stage {
		case ledger.Proposal:
			var input struct{ Recipient string }
			testkit.Must(t, json.Unmarshal(r.Input, &input))
			recipients[r.CorrelationID] = input.Recipient
		case ledger.Effect:
			announced[recipients[r.CorrelationID]] = true
		case ledger.Execution:
			finished[r.CorrelationID] = finished[r.CorrelationID] || r.Status == api.Success
		}
	}
	for recipient, times := range c.got() {
		if times != 1 || !announced[recipient] {
			t.Errorf("%s was sent %d times; on record: %t", recipient, times, announced[recipient])
		}
	}
	for correlation := range answers.Range {
		if !finished[correlation.(string)] {
			t.Errorf("the answer %s has no record", correlation)
		}
	}
	t.Logf("%d answers and %d effects are on record", successes.Load(), len(c.got()))
}
