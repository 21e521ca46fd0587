package query

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/dsn"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/registry"
)

const (
	defaultRows    = 1000
	defaultTimeout = 5 * time.Second
)

// A Database is a plugin's database, as the operator describes it.
type Database struct {
	name string
	// File is a SQLite database's path. Without one it is PostgreSQL, at dsn.
	File       string
	dsn        config.Value
	rows       int
	timeout    time.Duration
	statements map[string]statement
}

// NewDatabase checks a database of the workspace in dir, and returns a rule for each statement.
func NewDatabase(dir, name string, source config.Database, report *config.Report) (*Database, []grant.Rule) {
	d := &Database{
		name: name, dsn: source.DSN, statements: map[string]statement{},
		rows: cmp.Or(int(source.Rows), defaultRows), timeout: cmp.Or(time.Duration(source.Timeout), defaultTimeout),
	}
	if source.DSN.Secret == "" {
		file, err := dsn.File(source.DSN.Text)
		if err = cmp.Or(err, dsn.CheckPublic(source.DSN.Text)); err != nil {
			report.Errorf(source.DSN.Place, "%v", err)
		} else if file != "" {
			d.File = config.Path(dir, file)
		}
	}
	var rules []grant.Rule
	for _, label := range slices.Sorted(maps.Keys(source.Statements)) {
		s := source.Statements[label]
		parsed, err := d.parse(s)
		if d.statements[label] = parsed; err != nil {
			report.Errorf(s.Place, "statement %s %v", label, err)
		}
		g := capabilities.SQLGrant{Database: name, Statement: label, Digest: capabilities.Digest([]byte(parsed.text)), Write: parsed.write, Max: grant.DefaultMaxReads}
		if g.Write {
			g.Max = grant.DefaultMaxWrites
		}
		g.Max = *cmp.Or(s.Max, &g.Max)
		rules = append(rules, Rule{source.Tools, s, g})
	}
	return d, rules
}

func (d *Database) parse(source config.Statement) (statement, error) {
	s, err := parseStatement(source.SQL, d.File != "")
	switch s.write = *cmp.Or(source.Write, &s.write); {
	case err != nil:
		return s, err
	case source.Params != nil && len(source.Params) != s.parameters:
		return s, fmt.Errorf("has %d parameters in its SQL, and %d in params", s.parameters, len(source.Params))
	case d.File != "" && !s.write && !s.isQuery():
		return s, errors.New("is not a SELECT; make it one, or add write: true")
	}
	return s, nil
}

// A Rule is one statement from the settings.
type Rule struct {
	// tools is the database's list.
	tools  []string
	source config.Statement
	grant  capabilities.SQLGrant
}

// For implements grant.Rule. A read tool gets no statement that writes.
func (r Rule) For(tool *registry.Tool) grant.Rule {
	if !grant.Covers(r.tools, tool) || !grant.Covers(r.source.Tools, tool) || r.grant.Write && tool.Effect == api.Read {
		return nil
	}
	return r
}

// Reach implements grant.Rule.
func (r Rule) Reach() grant.Reach {
	if r.grant.Write {
		return grant.LetsOut
	}
	return grant.Reads
}

// Templates implements grant.Rule.
func (r Rule) Templates() (templates []config.Template) {
	for _, param := range r.source.Params {
		param.Value.Place = param.Place
		templates = append(templates, param.Value)
	}
	return templates
}

// Grant implements grant.Rule. A parameter that is bound to an absent argument is NULL.
func (r Rule) Grant(values grant.Values, to *capabilities.Grants) (err error) {
	if r.source.Params != nil {
		r.grant.Params = make([]capabilities.Field, len(r.source.Params))
	}
	for i, param := range r.source.Params {
		if r.grant.Params[i] = (capabilities.Field{Any: param.Any, Value: param.Literal}); param.Any || param.Literal != nil {
			continue
		}
		if r.grant.Params[i].Value, err = values.Bind(param.Value); err != nil {
			return err
		}
	}
	to.SQL = append(to.SQL, r.grant)
	return nil
}
