package ledger

import (
	"database/sql"
	"fmt"
	"strconv"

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

var table = &store.Table{Name: "ledger", Columns: []string{"seq", "correlation", "run", "record"}}

// LastSeq returns the number of the latest record, or zero.
func LastSeq(r store.Reader) (int64, error) { return table.Last(r) }

func (j *Journal) append(tx *store.Tx) error {
	if j.err != nil {
		return j.err
	}
	seq, err := tx.Next(table)
	if err != nil {
		return err
	}
	for _, record := range j.records {
		tx.Append(table, seq, j.Correlation, sql.NullString{String: j.Run, Valid: j.Run != ""},
			`{"seq":`+strconv.FormatInt(seq, 10)+`,"correlation_id":"`+j.Correlation+`",`+string(record[1:]))
		seq++
	}
	return nil
}
