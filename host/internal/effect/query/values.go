package query

import (
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// bind puts the guest's values into the places that the host has not bound.
func (d *Database) bind(places []capabilities.Field, given []byte) ([]any, error) {
	var values []any
	if len(given) > 0 {
		parsed, err := registry.Parse(given)
		var isList bool
		if values, isList = parsed.([]any); err != nil || !isList {
			return nil, errors.New("its parameters are not a JSON list")
		}
	}
	if places != nil {
		open := slices.DeleteFunc(slices.Clone(places), func(place capabilities.Field) bool { return !place.Any })
		if len(open) != len(values) {
			return nil, fmt.Errorf("it takes %d parameters from the plugin, and was given %d", len(open), len(values))
		}
	}
	for i, place := range places {
		if place.Any {
			continue
		}
		var bound any
		if place.Value != nil {
			var err error
			if bound, err = registry.Parse(place.Value); err != nil {
				return nil, err
			}
		}
		values = slices.Insert(values, i, bound)
	}
	for i, value := range values {
		values[i] = d.parameter(value)
	}
	return values, nil
}

// parameter gives PostgreSQL text, which it reads exactly as the parameter's
// own type. A list or an object is its JSON on both databases, but for {"$bytes": base64}.
func (d *Database) parameter(value any) any {
	switch value := value.(type) {
	case nil, string:
		return value
	case map[string]any:
		if encoded, ok := value["$bytes"].(string); ok && len(value) == 1 {
			if content, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				return content
			}
		}
	case bool:
		if d.File != "" {
			return value
		}
	case json.Number:
		if whole, err := value.Int64(); d.File != "" && err == nil {
			return whole
		}
		if fraction, err := value.Float64(); d.File != "" && err == nil {
			return fraction
		}
	}
	return string(registry.Canonical(value))
}

// appendRows writes each row as a JSON object. Too many are an error, since a part could pass for the whole.
func (s *Session) appendRows(ctx context.Context, out []byte, tx *sql.Tx, d *Database, act *grant.Act, text string, params []any) (_ []byte, count int64, _ error) {
	// Closing rows would otherwise read the rest of them.
	ctx, abandon := context.WithCancel(ctx)
	rows, err := tx.QueryContext(ctx, text, params...)
	if err != nil {
		abandon()
		return nil, 0, err
	}
	defer rows.Close()
	defer abandon()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, 0, err
	}
	values, places, names := make([]any, len(columns)), make([]any, len(columns)), map[string]bool{}
	for i, column := range columns {
		if places[i] = &values[i]; names[column.Name()] {
			return nil, 0, fmt.Errorf("two columns are called %s; rename one with AS", column.Name())
		}
		names[column.Name()] = true
	}
	for ; rows.Next(); count++ {
		if count == int64(d.rows) {
			return nil, 0, act.OverLimit(fmt.Sprintf("it gives more than %d rows", d.rows), "sql."+d.name+".rows")
		}
		if err := rows.Scan(places...); err != nil {
			return nil, 0, err
		}
		if len(out)+rawSize(values) > s.MaxBytes {
			return nil, 0, s.tooLarge(act)
		}
		if count > 0 {
			out = append(out, ',')
		}
		if out = appendRow(out, columns, values); len(out) > s.MaxBytes {
			return nil, 0, s.tooLarge(act)
		}
	}
	return out, count, rows.Err()
}

// rawSize is the least that a row takes. Encoding could make it six times that.
func rawSize(values []any) (size int) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

func appendRow(out []byte, columns []*sql.ColumnType, values []any) []byte {
	out = append(out, '{')
	for i, column := range columns {
		if i > 0 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, column.Name())
		encoded, _ := json.Marshal(cell(values[i], column.DatabaseTypeName())) // cell returns only what JSON can hold.
		out = append(append(out, ':'), encoded...)
	}
	return append(out, '}')
}

func cell(value any, sqlType string) any {
	switch value := value.(type) {
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return fmt.Sprint(value)
		} else if sqlType == "FLOAT4" && float64(float32(value)) == value {
			return float32(value)
		}
	case time.Time:
		if hour, minute, second := value.Clock(); sqlType == "DATE" && hour+minute+second == 0 {
			return value.Format(time.DateOnly)
		}
		return value.UTC().Format(time.RFC3339Nano)
	case string:
		if sqlType == "NUMERIC" && json.Valid([]byte(value)) && jsontext.Value(value).Kind() == '0' {
			return json.Number(value)
		}
	case []byte:
		if (sqlType == "JSON" || sqlType == "JSONB") && json.Valid(value) {
			return json.RawMessage(value)
		}
	}
	return value
}
