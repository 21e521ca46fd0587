package ledger

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/toolgate/toolgate/host/internal/store"
)

// NewID returns an id that sorts by time, so that indexes on it grow at one end.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// A Journal gathers one call's records, and the changes of state that must be
// durable together with them. One goroutine uses it at a time.
type Journal struct {
	// Correlation and Run label every record that is not yet committed.
	Correlation, Run string

	store   *store.Store
	records [][]byte
	changes []func(*store.Tx) error
	err     error
}

// NewJournal returns a journal with a new correlation id.
func NewJournal(s *store.Store) *Journal { return &Journal{Correlation: NewID(), store: s} }

// Add queues a record, with the time unless it has one. It is encoded here so that the one writer need not.
func (j *Journal) Add(r Record) {
	if r.Time.IsZero() {
		r.Time = j.store.Now().UTC()
	}
	encoded, err := json.Marshal(&r, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		j.err = fmt.Errorf("encode a %s record: %w", r.Stage, err)
	}
	j.records = append(j.records, encoded)
}

// With queues a change for the next commit. The change may add records.
func (j *Journal) With(change func(*store.Tx) error) { j.changes = append(j.changes, change) }

// Commit makes everything queued durable, or none of it. A failure drops the
// changes, the records that they added and those given here, since these say
// what would have been. Earlier records stay, to be committed with the failure's.
func (j *Journal) Commit(records ...Record) error {
	changes, kept := j.changes, len(j.records)
	j.changes = nil
	for _, r := range records {
		j.Add(r)
	}
	if len(changes) == 0 && len(j.records) == 0 {
		return nil
	}
	err := j.store.Write(func(tx *store.Tx) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return j.append(tx)
	})
	if err == nil {
		kept = 0
	}
	j.records = j.records[:kept]
	return err
}

// rowsPerInsert lets the records of an ordinary call go in one statement.
const rowsPerInsert = 4

// inserts[n] adds n records after the last one.
var inserts = func() (statements [rowsPerInsert + 1]string) {
	var rows []string
	for n := 1; n <= rowsPerInsert; n++ {
		rows = append(rows, fmt.Sprintf("($%d, $1, $2, $%d)", 2*n+1, 2*n+2))
		statements[n] = "INSERT INTO ledger (seq, correlation, run, record) VALUES " + strings.Join(rows, ", ")
	}
	return statements
}()

func lastSeq(r store.Reader) (seq int64, err error) {
	_, err = store.One(r, []any{&seq}, "SELECT COALESCE(MAX(seq), 0) FROM ledger")
	return seq, err
}

func (j *Journal) append(tx *store.Tx) error {
	if j.err != nil {
		return j.err
	}
	seq, err := lastSeq(tx)
	if err != nil {
		return err
	}
	for records := range slices.Chunk(j.records, rowsPerInsert) {
		args := []any{j.Correlation, sql.NullString{String: j.Run, Valid: j.Run != ""}}
		for _, record := range records {
			seq++
			args = append(args, seq, `{"seq":`+strconv.FormatInt(seq, 10)+`,"correlation_id":"`+j.Correlation+`",`+string(record[1:]))
		}
		if err := tx.Do(inserts[len(records)], args...); err != nil {
			return err
		}
	}
	return nil
}
