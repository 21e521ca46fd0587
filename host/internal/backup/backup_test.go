package backup_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func empty(t testing.TB) *store.Store { return testkit.Database(t, &testkit.Clock{})() }

func written(t testing.TB, s *store.Store, k *keys.Keys) string {
	var file strings.Builder
	_, err := backup.Write(s, k, &file)
	testkit.Must(t, err)
	return file.String()
}

// sample has a row in each table, with the values that are easiest to spoil.
func sample(t testing.TB) (*store.Store, *keys.Keys, string) {
	s := empty(t)
	k, err := keys.Open(s, filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	const text = "<é>\u2028 \"\\u0000\" 007"
	testkit.Must(t, s.Write(func(tx *store.Tx) error {
		return errors.Join(
			tx.Do("INSERT INTO tokens VALUES ('d', '1', 5, $1)", text),
			tx.Do("INSERT INTO spent VALUES ($1, '')", int64(1)<<62+1),
			tx.Do("INSERT INTO writes VALUES ('a', 'c', 'a', 'c', 'unknown', -1, 2, NULL, 's', 'o', '{}'), ('b', 'c', 'a', 'c', 'delivered', 1, 2, $1, 's', 'o', '{}')", []byte{0, 0xff}),
			tx.Do("INSERT INTO approvals VALUES ('a', NULL, $1, 'used', 1, '{}')", "u\na"),
			tx.Do("INSERT INTO state VALUES ('p', 'o', $1, 1, $2, '[]')", text, []byte("text")),
			tx.Do("INSERT INTO secrets VALUES ('s', 1, $1)", []byte{1}),
			tx.Do("INSERT INTO sinks VALUES ('s', 1, '', 0)"),
			tx.Do("INSERT INTO revocations VALUES ('user', $1, 1, $2)", text, store.Never),
			tx.Do("INSERT INTO labels VALUES ('u', 'a', 'private', 't', 1)"),
			tx.Do("INSERT INTO counters VALUES ('u', 'n', 1, 2)"),
			tx.Do("INSERT INTO checkpoints VALUES (1, 2, 0, '[]', $1)", "a\nnote\n"),
			tx.Do("INSERT INTO pruned VALUES (0, 1, $1)", []byte{0}),
			tx.Do("INSERT INTO ledger VALUES (1, 'c', NULL, $1, $2)", text, []byte{0}))
	}))
	return s, k, written(t, s, k)
}

func TestEveryTableAndColumnComesBack(t *testing.T) {
	s, k, file := sample(t)
	query := "SELECT m.name || '.' || c.name FROM sqlite_schema m, pragma_table_info(m.name) c WHERE m.type = 'table' AND m.name NOT LIKE 'sqlite%'"
	if s.Shared() {
		query = "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = current_schema()"
	}
	testkit.Must(t, s.Query(func(scan store.Scan) error {
		var name string
		err := scan(&name)
		table, column, _ := strings.Cut(name, ".")
		saved := slices.ContainsFunc(backup.Tables, func(t *store.Table) bool { return t.Name == table && slices.Contains(t.Columns, column) })
		if !saved && !slices.Contains([]string{"schema_version", "epoch", "active", "replaced", "nodes", "signers", "rates", "running"}, table) {
			t.Errorf("%s is not in a backup", name)
		}
		return err
	}, query))

	restored := empty(t)
	_, err := backup.Restore(restored, k, backup.Position{}, strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n")))
	testkit.Must(t, err)
	rows, _, _ := strings.Cut(file, `{"seal"`)
	if again := written(t, restored, k); !strings.HasPrefix(again, rows) || !strings.Contains(again, `\"action\":\"restore\"`) {
		t.Errorf("%s became %s", file, again)
	}
}

func TestABackupThatIsNotWholeRestoresNothing(t *testing.T) {
	_, k, file := sample(t)
	_, _, foreign := sample(t)
	unsealed, _, _ := strings.Cut(file, `{"seal"`)
	s := empty(t)
	for content, want := range map[string]string{
		"":          "not a file that",
		foreign:     "another root key",
		unsealed:    "cut short",
		file + file: "has been changed",
		strings.Replace(file, `"unknown"`, `"delivered"`, 1):         "has been changed",
		strings.Replace(file, `"spent"`, `"spent; DROP TABLE x"`, 1): "has been changed",
		strings.Replace(file, `"schema":`, `"schema":9`, 1):          "newer Toolgate",
	} {
		_, err := backup.Restore(s, k, backup.Position{}, strings.NewReader(content))
		if records, _ := ledger.LastSeq(s); err == nil || !strings.Contains(err.Error(), want) || records != 0 {
			t.Errorf("got %v and %d records, want %q", err, records, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	_, k, file := sample(f)
	heading, rest, _ := strings.Cut(file, "\n")
	f.Add([]byte(rest))
	f.Fuzz(func(t *testing.T, content []byte) {
		err := backup.Read(strings.NewReader(heading+"\n"+string(content)), k, func(table *store.Table, values []any) error {
			if len(values)%len(table.Columns) != 0 {
				t.Errorf("%s is given %d values", table.Name, len(values))
			}
			return nil
		})
		if rows, _, _ := strings.Cut(rest, `{"seal"`); err == nil && !bytes.HasPrefix(bytes.ReplaceAll(content, []byte("\r"), nil), []byte(rows)) {
			t.Error("a changed backup passes")
		}
	})
}

func TestABackupOfAnEarlierSchemaIsRestored(t *testing.T) {
	k := testkit.Keys(t)
	rows := fmt.Sprintf(`{"toolgate_backup":1,"schema":4,"key":%q}
{"table":"writes","columns":["id","call","attempt","correlation","state","deadline","expires","result"]}
["k","c","a","c","unknown",1,2,null]
{"table":"ledger","columns":["seq","correlation","run","record"]}
[1,"c",null,"{\"seq\":1,\"correlation_id\":\"c\"}"]
`, k.Digest(nil))
	sum, s := sha256.Sum256([]byte(rows)), empty(t)
	_, err := backup.Restore(s, k, backup.Position{}, strings.NewReader(rows+fmt.Sprintf(`{"seal":%q}`, k.Digest(sum[:]))))
	testkit.Must(t, err)
	if unknown, err := once.ListUnsettled(s); len(unknown) != 1 {
		t.Errorf("got %v, %v", unknown, err)
	}
	l := testkit.Ledger(t, s)
	_, err = l.SetAside("")
	testkit.Must(t, err)
	if verified, err := l.Verify(""); err != nil || verified.SetAside != 3 {
		t.Errorf("got %+v, %v", verified, err)
	}
}
