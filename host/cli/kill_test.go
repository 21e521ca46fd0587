package cli_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A load is clients that repeat each call until they get an answer. A third of them give a key.
type load struct {
	*mailbox
	t         *testing.T
	answers   sync.Map
	successes atomic.Int64
	stop      func()
}

func startLoad(t *testing.T, m *mailbox, token string, node func(int) *process) *load {
	var done atomic.Bool
	var clients sync.WaitGroup
	l := &load{mailbox: m, t: t, stop: func() { done.Store(true); clients.Wait() }}
	t.Cleanup(l.stop)
	for client := range 12 {
		clients.Go(func() {
			balancer := rand.New(rand.NewPCG(1, uint64(client)))
			for i := 0; !done.Load(); {
				recipient := fmt.Sprintf("c%d-%d@corp.example", client, i)
				tool, input, headers := "notification_send", mail(recipient), []string{"Idempotency-Key", recipient}
				if client%3 == 0 {
					tool, input = "calculator", sum
				}
				keyed, before := client%3 == 1, m.times(recipient)
				if !keyed {
					headers = nil
				}
				result := node(balancer.IntN(3)).call(token, tool, input, headers...)
				if result.Status == api.Blocked && m.times(recipient) > before && result.Code != api.IdempotencyConflict {
					t.Errorf("%s was sent, and the answer is %+v", recipient, result)
				}
				if result.Status == api.Success {
					l.successes.Add(1)
				} else {
					time.Sleep(10 * time.Millisecond)
				}
				// While the store is failing, an answer cannot be in it.
				if result.Status != "" && !strings.Contains(result.Message, "record") && result.Code != api.HostUnavailable {
					l.answers.Store(result.CorrelationID, result)
				}
				// Without a key, an answer that was lost on its way cannot be told from one that arrived.
				if result.Status != "" || !keyed {
					i++
				}
			}
		})
	}
	return l
}

func (l *load) progress(calls int64) {
	goal, sent := l.successes.Load()+calls, len(l.got())
	testkit.Eventually(l.t, "calls succeed, and mail arrives", func() bool { return l.successes.Load() > goal && len(l.got()) > sent })
}

// audit stops the load, and holds the ledger to what the service and the clients saw.
func (l *load) audit(dir string) {
	l.stop()
	recipients, announced, ended := map[string]string{}, map[string]bool{}, map[[3]string]bool{}
	for _, r := range records(l.t, dir) {
		ended[[3]string{r.CorrelationID, string(r.Status), string(r.Code)}] = true
		switch r.Stage {
		case ledger.Proposal:
			var input struct{ Recipient string }
			testkit.Must(l.t, json.Unmarshal(r.Input, &input))
			recipients[r.CorrelationID] = input.Recipient
		case ledger.Effect:
			announced[recipients[r.CorrelationID]] = true
		}
	}
	for recipient, times := range l.got() {
		if times != 1 || !announced[recipient] {
			l.t.Errorf("%s was sent %d times; on record: %t", recipient, times, announced[recipient])
		}
	}
	for _, answer := range l.answers.Range {
		if r := answer.(api.Result); !ended[[3]string{r.CorrelationID, string(r.Status), string(r.Code)}] {
			l.t.Errorf("the answer %+v has no record", r)
		}
	}
	l.t.Logf("%d successes and %d effects are on record. %s", l.successes.Load(), len(l.got()), run(l.t, dir, "audit", "verify"))
}

// "make soak" sets TOOLGATE_TEST_KILLS to 100.
func TestAServerThatIsKilledAtRandomLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("TOOLGATE_TEST_KILLS"), "4"))
	testkit.Must(t, err)
	m, random := newMailbox(t), rand.New(rand.NewPCG(5, 6))
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": m.settings})
	var server atomic.Pointer[process]
	server.Store(serve(t, dir))
	load := startLoad(t, m, agentToken(t, dir), func(int) *process { return server.Load() })
	checkpoint := ""
	for i := range kills {
		if load.progress(20); i == kills/2 {
			checkpoint = run(t, dir, "audit", "checkpoint")
		}
		time.Sleep(time.Duration(random.IntN(200_000)) * time.Microsecond)
		server.Load().kill()
		server.Store(serve(t, dir))
	}
	load.progress(20)
	load.audit(dir)
	testkit.Write(t, dir, testkit.Files{"checkpoint": checkpoint})
	run(t, dir, "audit", "verify", "--checkpoint", dir+"/checkpoint")
}

func TestAWriteThatItsServerDiesInIsNotSentAgain(t *testing.T) {
	t.Parallel()
	m, release := newMailbox(t), make(chan struct{})
	defer close(release)
	m.before = func() { <-release }
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": m.settings})
	token, server := agentToken(t, dir), serve(t, dir)
	calls := map[string][]string{"keyed@corp.example": {"Idempotency-Key", "k"}, "keyless@corp.example": nil}
	var clients sync.WaitGroup
	for recipient, headers := range calls {
		clients.Go(func() { server.call(token, "notification_send", mail(recipient), headers...) })
	}
	testkit.Eventually(t, "both have left", func() bool { return len(m.got()) == 2 })
	server.kill()
	clients.Wait()
	server = serve(t, dir)
	for recipient, headers := range calls {
		want(t, server.call(token, "notification_send", mail(recipient), headers...), api.IdempotencyConflict)
	}
	state, err := node.OpenState(dir, node.Options{Store: testkit.StoreOf(dir)})
	testkit.Must(t, err)
	defer state.Close()
	// As if their time had passed.
	testkit.Must(t, state.Store.Write(func(tx *store.Tx) error { return tx.Do("UPDATE writes SET deadline = 0") }))
	listed := run(t, dir, "writes", "list")
	for recipient, headers := range calls {
		want(t, server.call(token, "notification_send", mail(recipient), headers...), api.ToolOutcomeUnknown)
		if m.times(recipient) != 1 || !strings.Contains(listed, recipient) {
			t.Errorf("%s was sent %d times, and the list is %s", recipient, m.times(recipient), listed)
		}
	}
}
