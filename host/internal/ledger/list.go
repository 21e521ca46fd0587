package ledger

import (
	"fmt"

	"github.com/toolgate/toolgate/host/internal/store"
)

// A Filter chooses records. The zero value chooses all.
type Filter struct {
	Correlation string
	// Run chooses the whole of every call that the run took part in.
	Run string
	// Limit keeps only the latest so many.
	Limit int
}

// List streams records, oldest first, as the bytes that were stored.
func List(r store.Reader, filter Filter, each func(record []byte) error) error {
	query, args := "SELECT seq, record FROM ledger WHERE TRUE", []any{}
	add := func(clause string, value any) {
		args = append(args, value)
		query += fmt.Sprintf(clause, len(args))
	}
	if filter.Correlation != "" {
		add(" AND correlation = $%d", filter.Correlation)
	}
	if filter.Run != "" {
		add(" AND correlation IN (SELECT correlation FROM ledger WHERE run = $%d)", filter.Run)
	}
	if filter.Limit > 0 {
		add(" ORDER BY seq DESC LIMIT $%d", filter.Limit)
	}
	return r.Query(func(scan store.Scan) error {
		var record []byte
		if err := scan(&record); err != nil {
			return err
		}
		return each(record)
	}, "SELECT record FROM ("+query+") AS chosen ORDER BY seq", args...)
}
