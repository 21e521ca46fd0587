package ledger

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

// A Filter chooses records. The zero value chooses all.
type Filter struct {
	Correlation string
	// Run chooses the whole of every call that the run took part in.
	Run string
	// Fields has the text that each of these members must be.
	Fields map[string]string
	// Since and Until bound a record's time, and Until is outside.
	Since, Until time.Time
	// Limit keeps only the latest so many.
	Limit int
}

// List streams records, oldest first, as the bytes that were stored.
func List(r store.Reader, filter Filter, each func(record []byte) error) error {
	last, err := LastSeq(r)
	if err != nil {
		return err
	}
	return filter.list(r, last, each)
}

// Tail is List, and then goes on with new records until ctx ends. rest is called whenever it has caught up.
func Tail(ctx context.Context, r store.Reader, filter Filter, each func(record []byte) error, rest func() error) error {
	last, err := LastSeq(r)
	if err == nil {
		err = filter.list(r, last, each)
	}
	for err == nil {
		if err := rest(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollEvery):
		}
		after := last
		if last, err = LastSeq(r); err == nil {
			err = filter.scan(r, after, last, "", func(r *row) error { return each(r.text) })
		}
	}
	return err
}

// At returns one record, or nil.
func At(r store.Reader, seq int64) (record []byte, err error) {
	_, err = store.One(r, []any{&record}, "SELECT record FROM ledger WHERE seq = $1", seq)
	return record, err
}

// Peek reads where a record stands, from its start alone.
func Peek(record []byte) (seq int64, at time.Time, stage Stage) {
	after := func(key, end string) string {
		_, record, _ = bytes.Cut(record, []byte(key))
		value, _, _ := bytes.Cut(record, []byte(end))
		return string(value)
	}
	seq, _ = strconv.ParseInt(after(`"seq":`, ","), 10, 64)
	at, _ = time.Parse(time.RFC3339, after(`"time":"`, `"`))
	return seq, at, Stage(after(`"stage":"`, `"`))
}

// Mentions reports whether a member has a text in any of the latest so many records.
func Mentions(r store.Reader, member, text string, latest int64) (bool, error) {
	last, err := LastSeq(r)
	if err == nil {
		err = Filter{Fields: map[string]string{member: text}}.scan(r, last-latest, last, " DESC", func(*row) error { return errStop })
	}
	if errors.Is(err, errStop) {
		return true, nil
	}
	return false, err
}

func (f Filter) list(from store.Reader, last int64, each func([]byte) error) error {
	after, left := int64(0), f.Limit
	if left > 0 {
		if err := f.scan(from, 0, last, " DESC", func(r *row) error {
			if left--; left > 0 {
				return nil
			}
			after = r.seq - 1
			return errStop
		}); err != nil && !errors.Is(err, errStop) {
			return err
		}
	}
	return f.scan(from, after, last, "", func(r *row) error { return each(r.text) })
}

// scan goes through the chosen records among some, a page at a time where there may be many.
func (f Filter) scan(from store.Reader, after, last int64, order string, each func(*row) error) error {
	clause, args := "WHERE seq > $1 AND seq <= $2", []any{after, last}
	for condition, value := range map[string]string{
		" AND correlation = $%d": f.Correlation,
		" AND correlation IN (SELECT correlation FROM ledger WHERE run = $%d)": f.Run,
	} {
		if value != "" {
			args = append(args, value)
			clause += fmt.Sprintf(condition, len(args))
		}
	}
	chooses := f.matcher()
	for count := step; count == step; {
		count, args[0], args[1] = 0, after, last
		if err := rows(from, func(r *row) error {
			if count++; order == "" {
				after = r.seq
			} else {
				last = r.seq - 1
			}
			if !chooses(r.text) {
				return nil
			}
			return each(r)
		}, fmt.Sprint(clause, " ORDER BY seq", order, " LIMIT ", step), args...); err != nil {
			return err
		}
	}
	return nil
}

// matcher parses only the records that have each wanted member somewhere, which may be in an input.
func (f Filter) matcher() func(record []byte) bool {
	wanted := map[string][]byte{}
	for name, value := range f.Fields {
		wanted[name], _ = jsontext.AppendQuote(nil, value)
	}
	return func(record []byte) bool {
		for _, value := range wanted {
			if !bytes.Contains(record, value) {
				return false
			}
		}
		if len(wanted) == 0 && f.Since.IsZero() && f.Until.IsZero() {
			return true
		}
		var r struct {
			Time  time.Time                 `json:"time"`
			Other map[string]jsontext.Value `json:",embed"`
		}
		_ = json.Unmarshal(record, &r) // One that is damaged has no member to choose it by.
		for name, value := range wanted {
			if !bytes.Equal(r.Other[name], value) {
				return false
			}
		}
		return !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
	}
}
