package cli_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// An outage breaks the store of a server, and returns what mends it.
type outage func(t *testing.T, p *process, database string, network *testkit.Relay) (mend func())

func holding(driver, statements string) outage {
	return func(t *testing.T, _ *process, database string, _ *testkit.Relay) func() {
		db, err := sql.Open(driver, database)
		testkit.Must(t, err)
		db.SetMaxOpenConns(1)
		testkit.Eventually(t, "the lock is had", func() bool {
			_, err := db.ExecContext(t.Context(), statements)
			return err == nil
		})
		return func() { testkit.Must(t, db.Close()) }
	}
}

func between(breaking, mending string) outage {
	return func(t *testing.T, _ *process, database string, _ *testkit.Relay) func() {
		testkit.RunSQL(t, database, breaking)
		return func() { testkit.RunSQL(t, database, mending) }
	}
}

var sqliteOutages = map[string]outage{
	"locked": holding("sqlite", "BEGIN IMMEDIATE"),
	"full": func(t *testing.T, p *process, _ string, _ *testkit.Relay) func() {
		limit := func(bytes uint64) {
			testkit.Must(t, unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
		}
		limit(0)
		return func() { limit(unix.RLIM_INFINITY) }
	},
	"gone": func(t *testing.T, _ *process, database string, _ *testkit.Relay) func() {
		testkit.Must(t, os.Rename(database, database+".away"))
		return func() { testkit.Must(t, os.Rename(database+".away", database)) }
	},
}

var postgresOutages = map[string]outage{
	"locked": holding("pgx", "BEGIN; LOCK TABLE ledger IN EXCLUSIVE MODE"),
	"full": between(`CREATE FUNCTION "full"() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ LANGUAGE plpgsql;
		CREATE TRIGGER a BEFORE INSERT ON ledger EXECUTE FUNCTION "full"();
		CREATE TRIGGER a BEFORE UPDATE ON epoch EXECUTE FUNCTION "full"()`, `DROP FUNCTION "full" CASCADE`),
	"silent": func(_ *testing.T, _ *process, _ string, network *testkit.Relay) func() {
		network.Silent.Store(true)
		return func() { network.Silent.Store(false) }
	},
}

// Every wait in the host has a deadline. Without those, these calls would never be answered.
func TestWithoutItsStoreNothingLeavesAndServiceResumes(t *testing.T) {
	t.Parallel()
	outages := sqliteOutages
	if testkit.HasPostgres() {
		outages = postgresOutages
	}
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMailbox(t)
			dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": m.settings})
			database, network := filepath.Join(dir, ".toolgate/toolgate.db"), (*testkit.Relay)(nil)
			if testkit.HasPostgres() {
				database = testkit.SeededPostgres(t, "")
				network = testkit.NewRelay(t, database)
				testkit.Write(t, dir, testkit.Files{"toolgate.yaml": "store: " + network.URL + m.settings})
			}
			p, token := serve(t, dir), agentToken(t, dir)
			want(t, p.notify(token, "before@corp.example"), "")
			want(t, p.call(token, "calculator", sum), "")

			mend, began := begin(t, p, database, network), time.Now()
			results := make(chan api.Result)
			const calls = 300
			for i := range calls {
				go func() {
					if i%2 == 0 {
						results <- p.notify(token, fmt.Sprint(i, "@corp.example"))
					} else {
						results <- p.call(token, "calculator", sum)
					}
				}()
			}
			for range calls {
				p.await(want(t, <-results, api.HostUnavailable).CorrelationID)
			}
			t.Logf("%d calls were answered in %v", calls, time.Since(began))
			if status, _ := p.send("GET", p.url+"/healthz", ""); p.ready() || status != 200 || len(m.got()) != 1 {
				t.Errorf("it is ready, /healthz gives %d, or the service got %v", status, m.got())
			}
			if name != "full" || testkit.HasPostgres() { // That limit is on the server's process alone.
				command := toolgate(t, dir, "call", "notification_send", "--user", "u-1042", "--json", "--input", mail("cli@corp.example"))
				if output, _ := command.Output(); command.ProcessState.ExitCode() != 3 || !strings.Contains(string(output), `"code":"host.unavailable"`) {
					t.Errorf("call exits with %v: %s", command.ProcessState, output)
				}
			}

			for range 12 {
				if time.Sleep(200 * time.Millisecond); name == "full" && p.ready() {
					t.Fatal("it is ready again")
				}
			}

			mend()
			testkit.Eventually(t, "it is ready again", p.ready)
			testkit.Eventually(t, "it serves again", func() bool { return p.notify(token, "after@corp.example").Status == api.Success })
			if records(t, dir); len(m.got()) != 2 {
				t.Errorf("the service got %v", m.got())
			}
		})
	}
}

func TestAWriteWhoseCommitWasNotAnsweredIsSettledWhenTheStoreIsBack(t *testing.T) {
	t.Parallel()
	database, m := testkit.SeededPostgres(t, ""), newMailbox(t)
	network := testkit.NewRelay(t, database)
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": "store: " + network.URL + m.settings})
	p, token := serve(t, dir), agentToken(t, dir)
	want(t, p.notify(token, "before@corp.example"), "")

	network.LoseAnswerTo.Store(new("lost@corp.example"))
	lost := want(t, p.notify(token, "lost@corp.example"), api.HostUnavailable)
	var stages string
	testkit.Eventually(t, "it has its ending", func() bool {
		stages = ""
		for _, r := range records(t, dir) {
			if r.CorrelationID == lost.CorrelationID {
				stages += fmt.Sprint(r.Stage, r.Code, " ")
			}
		}
		return strings.Contains(stages, "host.unavailable")
	})
	if stages != "proposal decision capability capabilityhost.unavailable " || len(m.got()) != 1 {
		t.Errorf("the ledger has %q, and the service got %v", stages, m.got())
	}
	want(t, p.notify(token, "lost@corp.example"), "")
}
