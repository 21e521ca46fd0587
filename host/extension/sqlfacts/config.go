package sqlfacts

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/dsn"
)

// Config says where the database is, and how to find each type of entity in it.
type Config struct {
	// DSN is sqlite:PATH, or PostgreSQL's.
	DSN   string          `json:"dsn"`
	Types map[string]Type `json:"types"`
}

// A Type is the queries for one type of entity. In each, $1 is the entity's id.
type Type struct {
	// Query gives the entity's one row: the column id, and a column for each attribute.
	Query string `json:"query"`
	// Sets has a query of one column for each attribute that is a set.
	Sets map[string]string `json:"sets"`
	// Parents has a query of one column, the ids, for each type of parent.
	Parents map[string]string `json:"parents"`
	// As gives the Cedar type of an attribute, or of its items, where the column's own is not it.
	As map[string]string `json:"as"`
}

// Check returns every fault that shows without a connection.
func (c Config) Check() error {
	var faults []error
	if _, err := dsn.File(c.DSN); err != nil {
		faults = append(faults, extension.Invalid(err.Error(), "dsn"))
	}
	if len(c.Types) == 0 {
		faults = append(faults, extension.Invalid(`give a query for each type of entity, as in types: {Document: {query: "select id, class from documents where id = $1"}}`))
	}
	check := func(query string, path ...string) {
		if !strings.Contains(query, "$1") {
			faults = append(faults, extension.Invalid("this takes a query with $1 for the entity's id", path...))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Types)) {
		t := c.Types[name]
		check(t.Query, "types", name, "query")
		for attribute, query := range t.Sets {
			check(query, "types", name, "sets", attribute)
		}
		for parent, query := range t.Parents {
			check(query, "types", name, "parents", parent)
		}
	}
	return errors.Join(faults...)
}

// Files lists the files that the config names.
func (c Config) Files() []string {
	file, _ := dsn.File(c.DSN)
	return []string{file}
}
