// Package backup copies a store to a file and back, between either database,
// and sees that going back in time revives no authority.
package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/store"
)

const format = 1

// A line of the file is a row, as a JSON array, or one of these: first the
// file's heading, then one before each table's rows, and last the seal.
type line struct {
	Format int `json:"toolgate_backup,omitempty"`
	Schema int `json:"schema,omitempty"`
	// Key is the keyed digest of nothing, and Seal that of the SHA-256 of all lines before it.
	Key  string `json:"key,omitempty"`
	Seal string `json:"seal,omitempty"`

	Table   string   `json:"table,omitempty"`
	Columns []string `json:"columns,omitempty"`
}

// tables are all that outlast a restore. The others are about processes that are running, or
// would bring back a signing key that was revoked. A later schema only adds columns at the end.
var tables = []*store.Table{
	{Name: "keys", Columns: []string{"name", "sealed"}},
	{Name: "tokens", Columns: []string{"digest", "id", "revoked", "token"}},
	{Name: "spent", Columns: []string{"expires", "id"}},
	{Name: "writes", Columns: []string{"id", "call", "attempt", "correlation", "state", "deadline", "expires", "result", "seed", "owner", "reserved"}},
	{Name: "approvals", Columns: []string{"id", "binding", "asker", "state", "expires", "request"}},
	{Name: "state", Columns: []string{"plugin", "owner", "name", "size", "sealed", "labels"}},
	{Name: "secrets", Columns: []string{"name", "updated", "encrypted"}},
	{Name: "sinks", Columns: []string{"name", "delivered", "holder", "expires"}},
	{Name: "revocations", Columns: []string{"kind", "name", "made", "expires"}},
	{Name: "labels", Columns: []string{"owner", "agent", "label", "tool", "expires"}},
	{Name: "counters", Columns: []string{"owner", "name", "expires", "amount"}},
	{Name: "checkpoints", Columns: []string{"size", "signed", "kept", "edge", "note"}},
	{Name: "pruned", Columns: []string{"nth", "height", "hash"}},
	{Name: "ledger", Columns: []string{"seq", "correlation", "run", "record", "mark"}},
}

// A blob is bytes in a row, which would otherwise come back as text.
type blob struct {
	Base64 []byte `json:"base64"`
}

// Write copies the store as it is at one moment, while calls go on.
func Write(s *store.Store, k *keys.Keys, to io.Writer) (rows int64, err error) {
	sum, out := sha256.New(), bufio.NewWriterSize(to, 1<<16)
	lines := json.NewEncoder(io.MultiWriter(out, sum))
	lines.SetEscapeHTML(false)
	if err := lines.Encode(line{Format: format, Schema: store.Schema, Key: k.Digest(nil)}); err != nil {
		return 0, err
	}
	if err := s.Snapshot(func(r store.Reader) error {
		for _, t := range tables {
			if err := writeTable(r, t, lines, &rows); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return 0, err
	}
	return rows, errors.Join(lines.Encode(line{Seal: k.Digest(sum.Sum(nil))}), out.Flush())
}

func writeTable(r store.Reader, t *store.Table, lines *json.Encoder, rows *int64) error {
	if err := lines.Encode(line{Table: t.Name, Columns: t.Columns}); err != nil {
		return err
	}
	row, into := make([]any, len(t.Columns)), make([]any, len(t.Columns))
	for i := range row {
		into[i] = &row[i]
	}
	return r.Query(func(scan store.Scan) error {
		if err := scan(into...); err != nil {
			return err
		}
		for i, value := range row {
			if content, ok := value.([]byte); ok && content != nil {
				row[i] = blob{content}
			}
		}
		*rows++
		return lines.Encode(row)
	}, "SELECT "+strings.Join(t.Columns, ", ")+" FROM "+t.Name)
}
