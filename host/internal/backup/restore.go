package backup

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
)

const (
	// maxLine is far above the largest stored result.
	maxLine = 1 << 30
	// These bound the rows that are held at once.
	maxHeldValues, maxHeldBytes = 4096, 4 << 20
)

var errDamaged = errors.New("the backup is cut short, or has been changed")

// Restore fills a store that has no records from a file of Write's, whole or not at all.
func Restore(s *store.Store, k *keys.Keys, seen Position, from io.Reader) (Voided, error) {
	return restore(s, k, seen, func(tx *store.Tx) error {
		if records, err := ledger.LastSeq(tx); err != nil {
			return err
		} else if records > 0 {
			return errors.New("this store is in use, and a restore replaces nothing; move .toolgate/toolgate.db* away, or name a new database in store")
		}
		// A process that has only started has left its proof of some key.
		if err := errors.Join(tx.Do("DELETE FROM keys"), tx.Do("DELETE FROM sinks")); err != nil {
			return err
		}
		if err := read(from, k, tx.Insert); err != nil {
			return err
		}
		return once.HoldUnsettled(tx)
	})
}

func read(from io.Reader, k *keys.Keys, insert func(*store.Table, []any) error) error {
	lines, sum := bufio.NewScanner(from), sha256.New()
	lines.Buffer(nil, maxLine)
	var heading line
	if lines.Scan() {
		_ = json.Unmarshal(lines.Bytes(), &heading) // Any other file has no format.
	}
	switch {
	case heading.Format == 0:
		return errors.Join(lines.Err(), errors.New(`this is not a file that "toolgate backup" wrote`))
	case heading.Format > format || heading.Schema > store.Schema:
		return errors.New("this backup is from a later release; use a newer Toolgate")
	case heading.Key != k.Digest(nil):
		return errors.New("this backup was made under another root key; put that key in place first")
	}
	l := loader{insert: insert}
	for {
		_, _ = fmt.Fprintf(sum, "%s\n", lines.Bytes())
		if !lines.Scan() {
			return errors.Join(lines.Err(), errDamaged)
		}
		seal, err := l.take(lines.Bytes())
		if err != nil {
			return err
		} else if seal == "" {
			continue
		}
		if !hmac.Equal([]byte(seal), []byte(k.Digest(sum.Sum(nil)))) || lines.Scan() {
			return errDamaged
		}
		return nil
	}
}

// A loader inserts rows some at a time.
type loader struct {
	insert func(*store.Table, []any) error
	table  *store.Table
	values []any
	size   int
}

func (l *loader) take(text []byte) (seal string, err error) {
	if bytes.HasPrefix(text, []byte("[")) {
		return "", l.takeRow(text)
	}
	var next line
	if json.Unmarshal(text, &next) != nil {
		return "", errDamaged
	}
	if err := l.flush(); err != nil || next.Seal != "" {
		return next.Seal, err
	}
	// The seal is not checked yet, so no name from the file may reach the database.
	i := slices.IndexFunc(tables, func(t *store.Table) bool {
		return t.Name == next.Table && len(next.Columns) > 0 && slices.Equal(t.Columns[:min(len(next.Columns), len(t.Columns))], next.Columns)
	})
	if i < 0 {
		return "", errDamaged
	}
	l.table = &store.Table{Name: tables[i].Name, Columns: next.Columns}
	return "", nil
}

func (l *loader) takeRow(text []byte) error {
	var row []value
	if json.Unmarshal(text, &row) != nil || l.table == nil || len(row) != len(l.table.Columns) {
		return errDamaged
	}
	for _, v := range row {
		l.values = append(l.values, v.any)
	}
	if l.size += len(text); l.size > maxHeldBytes || len(l.values) >= maxHeldValues {
		return l.flush()
	}
	return nil
}

func (l *loader) flush() (err error) {
	if len(l.values) > 0 {
		err = l.insert(l.table, l.values)
	}
	l.values, l.size = nil, 0
	return err
}

// A value is null, a whole number, text or a blob.
type value struct{ any }

func (v *value) UnmarshalJSONFrom(from *jsontext.Decoder) error {
	if from.PeekKind() == '{' {
		var b blob
		err := json.UnmarshalDecode(from, &b)
		v.any = b.Base64
		return err
	}
	token, err := from.ReadToken()
	if kind := token.Kind(); kind == '"' {
		v.any = token.String()
	} else if kind != 'n' && err == nil {
		v.any, err = strconv.ParseInt(token.String(), 10, 64)
	}
	return err
}
