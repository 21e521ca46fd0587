package sqlfacts

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

const maxRows = 10_000

// A view is the database at one moment.
type view struct{ tx *sql.Tx }

func (v view) table(ctx context.Context, query string, id any) (columns []string, table [][]any, _ error) {
	rows, err := v.tx.QueryContext(ctx, query, id)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	if columns, err = rows.Columns(); err != nil {
		return nil, nil, err
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, nil, err
	}
	for rows.Next() {
		if len(table) == maxRows {
			return nil, nil, fmt.Errorf("the query gives more than %d rows", maxRows)
		}
		row, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, nil, err
		}
		for i, cell := range row {
			// PostgreSQL pads a char(n), and ignores that when it compares. A forbid would not.
			if padded, ok := cell.(string); ok && types[i].DatabaseTypeName() == "BPCHAR" {
				row[i] = strings.TrimRight(padded, " ")
			}
		}
		table = append(table, row)
	}
	return columns, table, rows.Err()
}

// column returns the values that a query of one column gives, less the NULLs.
func (v view) column(ctx context.Context, query string, id any) (cells []any, _ error) {
	columns, rows, err := v.table(ctx, query, id)
	if err != nil {
		return nil, err
	} else if len(columns) != 1 {
		return nil, fmt.Errorf("the query must give one column, and gives %d", len(columns))
	}
	for _, row := range rows {
		if row[0] != nil {
			cells = append(cells, row[0])
		}
	}
	return cells, nil
}
