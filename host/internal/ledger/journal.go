package ledger

import (
	"database/sql"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"
	"uuid"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/store"
)

// NewID returns an id that sorts by time, so that indexes on it grow at one end.
func NewID() string { return uuid.NewV7().String() }

// A Journal gathers one call's records, and the changes of state that must be
// durable together with them. One goroutine uses it at a time.
type Journal struct {
	// Correlation and Run label every record that is not yet committed.
	Correlation, Run string

	ledger  *Ledger
	records [][]byte
	changes []func(*store.Tx) error
	after   []func()
	err     error
	// begun is set once the ledger may have a record of this journal's.
	begun bool
	// doubt is a commit whose answer was lost.
	doubt *attempt
}

// An attempt is known by its first record. It carried so many of those that are still queued.
type attempt struct {
	seq     int64
	first   string
	carried int
	landed  bool
}

// NewJournal returns a journal with a new correlation id.
func NewJournal(l *Ledger) *Journal { return &Journal{Correlation: NewID(), ledger: l} }

// Add queues a record, with the time unless it has one. It is encoded here so that the one writer need not.
func (j *Journal) Add(r Record) {
	if r.Time.IsZero() {
		r.Time = j.ledger.Now().UTC()
	}
	encoded, err := json.Marshal(&r, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		j.err = fmt.Errorf("encode a %s record: %w", r.Stage, err)
	}
	j.records = append(j.records, encoded)
}

// With queues a change for the next commit. The change may add records.
func (j *Journal) With(change func(*store.Tx) error) { j.changes = append(j.changes, change) }

// Changing reports whether a change is queued.
func (j *Journal) Changing() bool { return len(j.changes) > 0 }

// After has a function called if the next commit is known to have succeeded.
func (j *Journal) After(committed func()) { j.after = append(j.after, committed) }

// Commit makes everything queued durable, or none of it. A failure drops the
// changes, the records that they added and those given here, since these say
// what would have been. Earlier records stay, to be committed with the failure's.
func (j *Journal) Commit(records ...Record) error {
	changes, after, kept := j.changes, j.after, len(j.records)
	j.changes, j.after = nil, nil
	for _, r := range records {
		j.Add(r)
	}
	if len(changes) == 0 && len(j.records) == 0 {
		return nil
	}
	this := &attempt{carried: kept}
	err := j.ledger.Write(func(tx *store.Tx) error {
		for _, change := range changes {
			if err := change(tx); err != nil {
				return err
			}
		}
		return j.append(tx, this)
	})
	if j.doubt != nil && j.doubt.landed {
		j.records, kept = j.records[j.doubt.carried:], kept-j.doubt.carried
		this.carried, j.doubt = kept, nil
	}
	if err == nil {
		kept, j.begun, j.doubt = 0, true, nil
		for _, committed := range after {
			committed()
		}
	} else if failed, ok := errors.AsType[*store.Error](err); ok && failed.Uncertain && this.first != "" {
		j.begun, j.doubt = true, this
	}
	j.records = j.records[:kept]
	return err
}

func (j *Journal) append(tx *store.Tx, this *attempt) error {
	if j.err != nil {
		return j.err
	}
	records := j.records
	if j.doubt != nil {
		switch landed, err := store.One(tx, []any{new(int64)}, "SELECT seq FROM ledger WHERE seq = $1 AND record = $2", j.doubt.seq, j.doubt.first); {
		case err != nil:
			return err
		case landed:
			records, j.doubt.landed = records[j.doubt.carried:], true
		}
	}
	seq, mark, err := tx.Next(table)
	if err != nil {
		return err
	}
	for i, record := range records {
		r := row{correlation: j.Correlation, run: sql.NullString{String: j.Run, Valid: j.Run != ""}}
		text := opening(seq) + `"correlation_id":"` + j.Correlation + `",` + string(record[1:])
		mark = j.ledger.mark(tlog.RecordHash([]byte(text)), &r, linkTo(mark))
		if tx.Append(table, seq, r.correlation, r.run, text, mark); i == 0 {
			this.seq, this.first = seq, text
		}
		seq++
	}
	return nil
}

// opening is how a record starts.
func opening(seq int64) string { return `{"seq":` + strconv.FormatInt(seq, 10) + "," }
