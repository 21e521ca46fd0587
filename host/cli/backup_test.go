package cli_test

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A history is a workspace in which, after a backup, an approval is spent and a token revoked.
type history struct {
	*mailbox
	dir, token string
}

func newHistory(t *testing.T, settings string, backUp func(dir string)) history {
	h := history{mailbox: newMailbox(t)}
	h.dir = testkit.Starter(t, testkit.Files{"toolgate.yaml": settings + h.settings})
	p := serve(t, h.dir)
	defer p.kill()
	h.token = agentToken(t, h.dir)
	accept(t, h.dir, want(t, p.notify(h.token, "a@partner.example"), api.ApprovalRequired))
	run(t, h.dir, "call", "notification_send", "--user", "u-1042", "--input", mail("keyed@corp.example"), "--idempotency-key", "k")
	backUp(h.dir)
	want(t, p.notify(h.token, "a@partner.example"), "")
	run(t, h.dir, "token", "revoke", h.token)
	return h
}

func (h history) wantNothingRevived(t *testing.T, p *process, dir string) {
	t.Helper()
	wantRefused(t, p.notify(h.token, "a@partner.example"))
	want(t, p.notify(agentToken(t, dir), "a@partner.example"), api.ApprovalRequired)
	repeat := run(t, dir, "call", "notification_send", "--user", "u-1042", "--input", mail("keyed@corp.example"), "--idempotency-key", "k", "--json")
	if sent := h.got(); !strings.Contains(repeat, `"replayed":true`) || sent["a@partner.example"] != 1 || sent["keyed@corp.example"] != 1 {
		t.Errorf("the repeat gives %s, and the service got %v", repeat, sent)
	}
}

func TestARestoreRevivesNothing(t *testing.T) {
	t.Parallel()
	file, before := filepath.Join(t.TempDir(), "backup"), any(nil)
	h := newHistory(t, "", func(dir string) {
		before = records(t, dir)
		run(t, dir, "backup", file)
	})
	// With PostgreSQL, it goes to SQLite and back.
	for _, inSQLite := range []bool{true, false} {
		dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": h.settings, ".toolgate/root.key": testkit.ReadFile(t, h.dir+"/.toolgate/root.key")})
		if inSQLite {
			_ = os.Remove(filepath.Join(dir, ".toolgate/test-store"))
		}
		run(t, dir, "restore", file)
		if all := records(t, dir); !reflect.DeepEqual(any(all[:len(before.([]ledger.Record))]), before) {
			t.Errorf("the ledger became %+v", all)
		}
		file += "-again"
		run(t, dir, "backup", file)
		h.wantNothingRevived(t, serve(t, dir), dir)
	}
}

func TestAStoreThatIsPutBackByOtherMeansRunsNothingUntilItIsMadeSafe(t *testing.T) {
	t.Parallel()
	var h history
	if saved := filepath.Join(t.TempDir(), "saved"); testkit.HasPostgres() {
		database := testkit.OwnPostgres(t)
		h = newHistory(t, "store: "+database.URL, func(string) {
			testkit.Must(t, exec.CommandContext(t.Context(), "pg_dump", "-Fc", "-f", saved, database.URL).Run())
		})
		testkit.Must(t, exec.CommandContext(t.Context(), "pg_restore", "--clean", "-d", database.URL, saved).Run())
		// As in a new container.
		testkit.Must(t, os.Remove(filepath.Join(h.dir, ".toolgate/seen.json")))
	} else {
		h = newHistory(t, "", func(dir string) {
			db, err := sql.Open("sqlite", dir+"/.toolgate/toolgate.db?_pragma=busy_timeout(10000)")
			testkit.Must(t, err)
			_, err = db.ExecContext(t.Context(), "VACUUM INTO ?", saved)
			testkit.Must(t, errors.Join(err, db.Close()))
		})
		file := filepath.Join(h.dir, ".toolgate/toolgate.db")
		testkit.Must(t, errors.Join(os.RemoveAll(file+"-wal"), os.RemoveAll(file+"-shm"), os.Rename(saved, file)))
	}
	p := serve(t, h.dir)
	p.await("restore --in-place")
	if want(t, p.notify(h.token, "a@partner.example"), api.HostUnavailable); p.ready() {
		t.Error("it is ready")
	}
	if output, err := toolgate(t, h.dir, "reload").CombinedOutput(); err == nil {
		t.Errorf("reload says %s", output)
	}
	run(t, h.dir, "restore", "--in-place")
	testkit.Eventually(t, "it is ready", p.ready)
	h.wantNothingRevived(t, p, h.dir)
}

func TestAFolderKeepsItsStoresApart(t *testing.T) {
	t.Parallel()
	database := testkit.OwnPostgres(t)
	dir := testkit.Bare(t, nil)
	testkit.Must(t, os.Remove(filepath.Join(dir, ".toolgate/test-store")))
	use := func(name string) {
		testkit.Write(t, dir, testkit.Files{"toolgate.yaml": "store: " + strings.Replace(database.URL, "/postgres?", "/"+name+"?", 1)})
	}
	testkit.RunSQL(t, database.URL, "CREATE DATABASE live")
	use("live")
	agentToken(t, dir)
	testkit.RunSQL(t, database.URL, "CREATE DATABASE staging TEMPLATE live")
	use("staging")
	agentToken(t, dir)
	use("live")
	run(t, dir, "reload")

	testkit.Write(t, dir, testkit.Files{"toolgate.yaml": ""})
	if output, err := toolgate(t, dir, "token", "list").CombinedOutput(); err == nil || !strings.Contains(string(output), "put store back") {
		t.Errorf("without its store line it says %s", output)
	}
}
