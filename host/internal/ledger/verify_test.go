package ledger_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A book is a ledger that a test writes in.
type book struct {
	*ledger.Ledger
	t     testing.TB
	clock *testkit.Clock
}

func newBook(t testing.TB, records int) book {
	clock := &testkit.Clock{}
	return book{testkit.Ledger(t, testkit.Database(t, clock)()), t, clock}.add(records, "a")
}

func (b book) add(count int, user string) book {
	testkit.Must(b.t, ledger.NewJournal(b.Ledger).Commit(slices.Repeat([]ledger.Record{{Stage: ledger.Admin, User: user, Message: "<é> \u2028"}}, count)...))
	return b
}

func (b book) checkpoint() string {
	text, _, err := b.Checkpoint()
	testkit.Must(b.t, err)
	return text
}

func (b book) tamper(statements ...string) {
	for _, statement := range statements {
		testkit.Must(b.t, b.Write(func(tx *store.Tx) error { return tx.Do(statement) }))
	}
}

func (b book) export() string {
	var file strings.Builder
	_, err := b.Export(&file)
	testkit.Must(b.t, err)
	return file.String()
}

func wantFault(t *testing.T, err error, seq int64, text string) {
	t.Helper()
	if fault, ok := errors.AsType[*ledger.Fault](err); !ok || fault.Seq != seq || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want record %d and %q", err, seq, text)
	}
}

func TestACheckpointIsTheRootThatAnotherImplementationFinds(t *testing.T) {
	b, random := newBook(t, 0), rand.New(rand.NewPCG(1, 2))
	key, err := note.NewVerifier(b.PublicKey)
	testkit.Must(t, err)
	for range 12 {
		signed, err := note.Open([]byte(b.add(1+random.IntN(300), "a").checkpoint()), note.VerifierList(key))
		testkit.Must(t, err)
		var hashes []tlog.Hash
		var size int64
		read := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
			for _, i := range indexes {
				found = append(found, hashes[i])
			}
			return found, nil
		})
		testkit.Must(t, ledger.List(b, ledger.Filter{}, func(record []byte) error {
			more, err := tlog.StoredHashes(size, record, read)
			hashes, size = append(hashes, more...), size+1
			return err
		}))
		if root, _ := tlog.TreeHash(size, read); signed.Text != fmt.Sprintf("%s\n%d\n%v\n", key.Name(), size, root) {
			t.Errorf("got %q, want the root %v", signed.Text, root)
		}
	}
}

func TestVerifyNamesTheFirstRecordThatWasChanged(t *testing.T) {
	const edit = `UPDATE ledger SET record = REPLACE(record, '"a"', '"b"') WHERE seq IN (4, 7)`
	for _, c := range []struct {
		statements []string
		seq        int64
		text       string
	}{
		{[]string{edit}, 4, "edited"},
		{[]string{edit, "DELETE FROM checkpoints"}, 4, "edited"},
		{[]string{edit, "UPDATE ledger SET mark = NULL WHERE seq = 4"}, 4, "no mark"},
		{[]string{"UPDATE ledger SET correlation = 'hidden' WHERE seq = 4"}, 4, "edited"},
		{[]string{"UPDATE ledger SET run = 'other' WHERE seq = 4"}, 4, "edited"},
		{[]string{"DELETE FROM ledger WHERE seq = 4"}, 4, "removed"},
		{[]string{"DELETE FROM ledger WHERE seq <= 4"}, 1, "removed"},
		{[]string{"DELETE FROM ledger WHERE seq = 4", "UPDATE ledger SET seq = 4 WHERE seq = 5"}, 4, "record 5 is in its place"},
		{[]string{"UPDATE ledger SET seq = -seq WHERE seq IN (4, 6)", "UPDATE ledger SET seq = 10 + seq WHERE seq < 0"}, 4, "reordered"},
		{[]string{"INSERT INTO ledger SELECT 0, correlation, run, record, mark FROM ledger WHERE seq = 1"}, 0, "inserted"},
		{[]string{`INSERT INTO ledger SELECT 10, correlation, run, REPLACE(record, '"seq":9', '"seq":10'), mark FROM ledger WHERE seq = 9`}, 10, "edited"},
	} {
		for _, signed := range []bool{false, true} {
			b := newBook(t, 9)
			if signed {
				b.checkpoint()
			}
			b.tamper(c.statements...)
			_, err := b.Verify("")
			wantFault(t, err, c.seq, c.text)
			_, err = b.Export(&bytes.Buffer{})
			wantFault(t, err, c.seq, c.text)
			if _, _, err := b.Checkpoint(); err == nil && !signed && c.seq > 0 {
				t.Errorf("%v was signed", c.statements)
			}
		}
	}
}

func TestAnEarlierCheckpointShowsATruncationOrARewrite(t *testing.T) {
	b := newBook(t, 5)
	early, late := b.checkpoint(), b.add(4, "a").checkpoint()
	b.tamper("DELETE FROM ledger WHERE seq > 6")
	_, err := b.Verify("")
	wantFault(t, err, 7, "removed, with all after it")
	b.tamper("DELETE FROM checkpoints")
	_, err = b.Verify(early)
	testkit.Must(t, err)
	_, err = b.Verify(late)
	wantFault(t, err, 7, "removed, with all after it")

	// Whoever has the root key can write another history, but not the same checkpoint.
	export := b.add(9, "b").export()
	_, err = b.Verify(late)
	wantFault(t, err, 0, "rewritten")
	_, err = ledger.VerifyExport(strings.NewReader(export), b.PublicKey, late)
	wantFault(t, err, 0, "rewritten")
	_, err = b.Verify(strings.Replace(late, "\n9\n", "\n6\n", 1))
	wantFault(t, err, 0, "cannot be used")
}

func TestAnExportVerifiesWithThePublicKeyAlone(t *testing.T) {
	b := newBook(t, 2500)
	earlier := b.checkpoint()
	export := b.add(3, "a").export()
	verify := func(lines []string) error {
		_, err := ledger.VerifyExport(strings.NewReader(strings.Join(lines, "\r\n")), b.PublicKey, "")
		return err
	}
	if verified, err := ledger.VerifyExport(strings.NewReader(export), b.PublicKey, earlier); err != nil || verified != (ledger.Verified{Last: 2503, Signed: 2503}) {
		t.Errorf("got %+v, %v", verified, err)
	}
	lines := strings.Split(strings.TrimSpace(export), "\n")
	testkit.Must(t, verify(lines))
	with := func(from, to int, put ...string) []string {
		return slices.Replace(slices.Clone(lines), from, to, put...)
	}
	const at = 1501 // After the heading and one checkpoint, this is record 1500.
	edited := strings.Replace(lines[at], `"user":"a"`, `"user":"b"`, 1)
	_, record, _ := strings.Cut(edited, `"record":`)
	rehashed := fmt.Sprintf(`{"hash":"%v","record":%s`, tlog.RecordHash([]byte(strings.TrimSuffix(record, "}"))), record)
	hidden := fmt.Sprintf(`{"pruned":{"height":0,"hash":%s}}`, regexp.MustCompile(`"\S{44}"`).FindString(lines[1]))

	wantFault(t, verify(with(at, at+1, edited)), 1500, "edited")
	wantFault(t, verify(with(at, at+1, "junk")), 1500, "edited")
	wantFault(t, verify(with(at, at+1)), 1500, "removed")
	wantFault(t, verify(with(at, at+2, lines[at+1], lines[at])), 1500, "reordered")
	wantFault(t, verify(with(at, at+1, rehashed)), 1025, "between records 1025 and 2048")
	wantFault(t, verify(with(0, 1, `{"toolgate_ledger":1,"record":{"seq":1}}`)), 0, "heading")
	wantFault(t, verify(with(at, at+2, rehashed, "junk")), 1501, "proved only through record 1024")
	wantFault(t, verify(with(1, 2, hidden)), 1, "removed")
	wantFault(t, verify(with(2, 3, hidden)), 2, "removed")
	wantFault(t, verify(lines[:1026]), 1025, "cut short")
	wantFault(t, verify(with(len(lines)-2, len(lines)-1)), 2503, "removed")

	_, other, _ := note.GenerateKey(nil, "toolgate/other")
	_, err := ledger.VerifyExport(strings.NewReader(export), other, "")
	wantFault(t, err, 0, "not a checkpoint that is signed")
}

func TestPruningKeepsTheRestVerifiable(t *testing.T) {
	b, random := newBook(t, 9000), rand.New(rand.NewPCG(3, 4))
	var given []string
	for round := range 6 {
		given = append(given, b.add(1+random.IntN(700), "old").checkpoint())
		b.add(random.IntN(50), "old")
		old, _ := ledger.LastSeq(b)
		b.clock.Advance(time.Hour)
		b.add(random.IntN(3)*round, "new")
		_, err := b.Prune(t.Context(), b.Now().Add(-time.Minute), nil)
		testkit.Must(t, err)
		export := b.export()
		for _, earlier := range given {
			verified, err := b.Verify(earlier)
			_, offline := ledger.VerifyExport(strings.NewReader(export), b.PublicKey, earlier)
			if err != nil || offline != nil || verified.Pruned != old || strings.Contains(export, `"old"`) || strings.Count(export, "\n") > 300 {
				t.Fatalf("after pruning %d: %+v, %v, %v, in %d lines", old, verified, err, offline, strings.Count(export, "\n"))
			}
		}
	}
	verified, _ := b.add(1, "new").Verify("")
	b.tamper("DELETE FROM checkpoints", "UPDATE pruned SET hash = (SELECT hash FROM pruned WHERE nth = 1) WHERE nth = 0")
	_, changed := b.Verify("")
	wantFault(t, changed, 0, "pruned records were changed")
	b.tamper(fmt.Sprint("DELETE FROM ledger WHERE seq = ", verified.Pruned+1))
	_, err := b.Verify("")
	wantFault(t, err, verified.Pruned+1, "removed")
}

func TestPruningHidesNoFaultAndLosesNothingThatASinkLacks(t *testing.T) {
	b := newBook(t, 9)
	b.checkpoint()
	prune := func(sinks ...string) (ledger.Pruned, error) {
		return b.Prune(t.Context(), b.Now().Add(time.Hour), sinks)
	}
	if p, err := prune("unborn"); err != nil || p != (ledger.Pruned{Sink: "unborn"}) {
		t.Errorf("got %+v, %v", p, err)
	}
	b.tamper("INSERT INTO sinks VALUES ('slow', 3, '', 0)", "UPDATE ledger SET record = record || ' ' WHERE seq = 6")
	if p, err := prune(); err != nil || p != (ledger.Pruned{Removed: 3, Sink: "slow"}) {
		t.Errorf("got %+v, %v", p, err)
	}
	testkit.Must(t, b.ForgetSink("slow"))
	_, err := prune()
	wantFault(t, err, 6, "edited")
}

func TestRecordsOfTwoHistoriesCannotBeMixed(t *testing.T) {
	b := newBook(t, 5)
	b.tamper("CREATE TABLE saved AS SELECT * FROM ledger WHERE seq > 3", "DELETE FROM ledger WHERE seq > 2")
	b.add(1, "other").tamper("INSERT INTO ledger SELECT * FROM saved")
	_, err := b.Verify("")
	wantFault(t, err, 3, "replaced")
	_, _, err = b.Checkpoint()
	wantFault(t, err, 3, "replaced")
	// Now the fault is where signing goes on from.
	_, _, err = b.Checkpoint()
	wantFault(t, err, 3, "replaced")
}

func TestACheckpointUnderAnotherSizeIsAFault(t *testing.T) {
	b := newBook(t, 5)
	b.checkpoint()
	b.tamper("UPDATE checkpoints SET size = 1000000")
	_, _, err := b.add(1, "a").Checkpoint()
	wantFault(t, err, 0, "was changed")
}

func TestSigningBesidePruningFindsNoFault(t *testing.T) {
	b := newBook(t, 1)
	var group sync.WaitGroup
	group.Go(func() {
		for range 200 {
			if _, err := b.add(3, "a").Sign(0); err != nil {
				t.Error(err)
			}
		}
	})
	for range 100 {
		if _, err := b.Prune(t.Context(), b.Now().Add(time.Hour), nil); err != nil {
			t.Error(err)
		}
	}
	group.Wait()
	_, err := b.Verify("")
	testkit.Must(t, err)
}

func TestAFaultCanBeSetAsideButNeverVouchedFor(t *testing.T) {
	for _, damage := range []string{
		"UPDATE ledger SET mark = NULL", "DELETE FROM ledger WHERE seq = 3", "DELETE FROM ledger WHERE seq > 7", "DELETE FROM ledger", "UPDATE checkpoints SET edge = ''",
	} {
		b := newBook(t, 11)
		earlier := b.checkpoint()
		if _, err := b.SetAside(""); err == nil {
			t.Error("a whole ledger was set aside")
		}
		b.tamper(damage)
		through, err := b.SetAside("why")
		testkit.Must(t, err)
		later, export := b.add(2, "new").checkpoint(), b.export()
		verified, err := ledger.VerifyExport(strings.NewReader(export), b.PublicKey, later)
		if err != nil || verified.SetAside != through+1 || strings.Contains(export, `"user":"a"`) {
			t.Errorf("%s: got %+v, %v", damage, verified, err)
		}
		if kept, _ := ledger.Mentions(b, "user", "a", 100); kept != (through > 0) {
			t.Errorf("%s: the earlier records are gone", damage)
		}
		if _, err := b.Verify(earlier); err == nil {
			t.Errorf("%s: an earlier checkpoint passes", damage)
		}
		_, err = b.Prune(t.Context(), b.Now().Add(time.Hour), nil)
		if _, whole := b.Verify(later); err != nil || whole != nil {
			t.Errorf("%s: after pruning: %v, %v", damage, err, whole)
		}
	}
}

func TestFilters(t *testing.T) {
	b := newBook(t, 9000).add(2, "b")
	b.clock.Advance(time.Hour)
	testkit.Must(t, ledger.NewJournal(b.Ledger).Commit(ledger.Record{Stage: ledger.Proposal, User: "a", Input: []byte(`{"user":"b"}`)}))
	user := func(name string) map[string]string { return map[string]string{"user": name} }
	for filter, want := range map[*ledger.Filter][2]int{
		{Fields: user("b")}: {9001, 2}, {Fields: user("a"), Limit: 8500}: {502, 8500}, {Fields: user("a"), Limit: 99999}: {1, 9001},
		{Since: b.Now().Add(-time.Minute)}: {9003, 1}, {Until: b.Now().Add(-time.Minute), Limit: 1}: {9002, 1}, {Fields: user("c")}: {},
	} {
		var got [2]int
		testkit.Must(t, ledger.List(b, *filter, func(record []byte) (err error) {
			if got[1]++; got[0] == 0 {
				_, err = fmt.Sscanf(string(record), `{"seq":%d`, &got[0])
			}
			return err
		}))
		if got != want {
			t.Errorf("%+v gives %d records from %d, want %v", filter, got[1], got[0], want)
		}
	}
}

func FuzzVerifyExport(f *testing.F) {
	b := newBook(f, 3)
	_, err := b.Prune(f.Context(), b.Now().Add(time.Hour), nil)
	testkit.Must(f, err)
	export := b.add(2, "kept").export()
	f.Add(export)
	f.Fuzz(func(t *testing.T, text string) {
		if verified, err := ledger.VerifyExport(strings.NewReader(text), b.PublicKey, ""); err == nil && (verified.Last != 6 || strings.Count(text, `"user":"kept"`) != 2) {
			t.Errorf("a changed export verifies: %+v", verified)
		}
	})
}
