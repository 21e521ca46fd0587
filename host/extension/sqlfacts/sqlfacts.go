// Package sqlfacts reads facts from SQLite or PostgreSQL, anew for every call.
package sqlfacts

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/dsn"
)

const (
	idColumn    = "id"
	maxRowBytes = 4 << 20
)

// Open connects, tries every query, and returns a fact resolver.
func Open(ctx context.Context, c Config) (_ extension.Extension, err error) {
	if err := c.Check(); err != nil {
		return extension.Extension{}, err
	}
	file, _ := dsn.File(c.DSN)
	if file != "" {
		if file, err = filepath.Abs(file); err != nil {
			return extension.Extension{}, err
		}
	}
	db, err := dsn.Open(file, c.DSN, false, maxRowBytes)
	if err != nil {
		return extension.Extension{}, err
	}
	if file != "" {
		// A connection that is kept would go on reading a file that has been replaced.
		db.SetMaxIdleConns(0)
	}
	d := database{db, c.Types}
	if err := d.read(ctx, d.try); err != nil {
		return extension.Extension{}, errors.Join(err, db.Close())
	}
	return extension.Extension{Facts: d.facts}, nil
}

type database struct {
	db    *sql.DB
	types map[string]Type
}

// read gives its queries one moment's view, so that an entity's parents fit its attributes.
func (d database) read(ctx context.Context, use func(context.Context, view) error) error {
	tx, err := d.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return fmt.Errorf("the database cannot be read: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	return use(ctx, view{tx})
}

// try runs each query for the id NULL, to find the ones that are wrong before a call does.
func (d database) try(ctx context.Context, v view) error {
	for name, t := range d.types {
		columns, _, err := v.table(ctx, t.Query, nil)
		if err == nil {
			err = t.checkColumns(columns)
		}
		if err == nil {
			err = t.addRelations(ctx, v, nil, cedar.RecordMap{}, new([]cedar.EntityUID))
		}
		if err != nil {
			return extension.Invalid(err.Error(), "types", name)
		}
	}
	return nil
}

func (t Type) checkColumns(columns []string) error {
	if !slices.Contains(columns, idColumn) {
		return errors.New(`its query must give the entity's own id in a column named id, as in "select code as id, ..."`)
	}
	for i, column := range columns {
		if _, isSet := t.Sets[column]; isSet || slices.Contains(columns[:i], column) {
			return fmt.Errorf("%s is given twice", column)
		}
	}
	for name := range t.As {
		if _, isSet := t.Sets[name]; !isSet && !slices.Contains(columns, name) {
			return fmt.Errorf("as names %s, which is neither a column nor a set", name)
		}
	}
	return nil
}

func (d database) facts(ctx context.Context, uids []cedar.EntityUID) (found []cedar.Entity, _ error) {
	err := d.read(ctx, func(ctx context.Context, v view) error {
		for _, uid := range uids {
			t, ok := d.types[string(uid.Type)]
			if !ok {
				continue
			}
			entity, exists, err := t.entity(ctx, v, uid)
			if err != nil {
				return fmt.Errorf("%v: %w", uid, err)
			} else if exists {
				found = append(found, entity)
			}
		}
		return nil
	})
	return found, err
}

func (t Type) entity(ctx context.Context, v view, uid cedar.EntityUID) (_ cedar.Entity, exists bool, _ error) {
	columns, rows, err := v.table(ctx, t.Query, string(uid.ID))
	if err != nil || len(rows) == 0 {
		return cedar.Entity{}, false, err
	}
	attributes, err := t.attributes(string(uid.ID), columns, rows)
	var parents []cedar.EntityUID
	if err == nil {
		err = t.addRelations(ctx, v, string(uid.ID), attributes, &parents)
	}
	return cedar.Entity{UID: uid, Attributes: cedar.NewRecord(attributes), Parents: cedar.NewEntityUIDSet(parents...)}, true, err
}

func (t Type) attributes(id string, columns []string, rows [][]any) (_ cedar.RecordMap, err error) {
	if len(rows) > 1 {
		return nil, fmt.Errorf("%d rows have this id", len(rows))
	}
	// A change to the table may have changed what * stands for.
	if err := t.checkColumns(columns); err != nil {
		return nil, err
	}
	attributes := cedar.RecordMap{}
	for i, cell := range rows[0] {
		switch column := columns[i]; {
		case column == idColumn && (cell == nil || text(cell) != id):
			// Found, it would slip past a forbid on its real id. Missing, it might slip past one on its attributes.
			return nil, fmt.Errorf("the database takes this for another id, %q", text(cell))
		case column != idColumn && cell != nil:
			if attributes[cedar.String(column)], err = convert(cell, t.As[column]); err != nil {
				return nil, fmt.Errorf("column %s: %w", column, err)
			}
		}
	}
	return attributes, nil
}

func (t Type) addRelations(ctx context.Context, v view, id any, attributes cedar.RecordMap, parents *[]cedar.EntityUID) error {
	for name, query := range t.Sets {
		cells, err := v.column(ctx, query, id)
		items := make([]cedar.Value, len(cells))
		for i := 0; err == nil && i < len(cells); i++ {
			items[i], err = convert(cells[i], t.As[name])
		}
		if err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
		attributes[cedar.String(name)] = cedar.NewSet(items...)
	}
	for parent, query := range t.Parents {
		cells, err := v.column(ctx, query, id)
		if err != nil {
			return fmt.Errorf("parents of type %s: %w", parent, err)
		}
		for _, cell := range cells {
			*parents = append(*parents, reference(parent, cell))
		}
	}
	return nil
}
