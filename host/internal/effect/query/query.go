// Package query runs the operator's SQL statements for a guest, which knows
// them only by name, within the grants of its capability.
package query

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// A Session is the queries of one call. One goroutine uses it at a time.
type Session struct {
	Pools     *Pools
	Databases map[string]*Database
	Grants    []capabilities.SQLGrant
	// MaxBytes bounds the parameters, and the result.
	MaxBytes int
	Announce grant.Announce

	used map[int]int
}

// Do runs a statement in a transaction of its own, and returns {"rows": [...], "changed": n}.
func (s *Session) Do(ctx context.Context, q sandbox.Query) ([]byte, error) {
	act := &grant.Act{Action: "sql.read", Target: q.Database + "." + q.Statement}
	g, err := s.permit(act, q)
	if err != nil {
		return nil, err
	}
	d := s.Databases[g.Database]
	params, err := d.bind(g.Params, q.Params)
	if err != nil {
		return nil, act.Refuse(err.Error(), "")
	}
	db, err := s.Pools.get(ctx, d, g.Write, s.maxValue())
	if _, unavailable := errors.AsType[*secret.UnavailableError](err); unavailable {
		return nil, err
	} else if err != nil {
		return nil, explain(act, err)
	}
	act.Secret = d.dsn.Secret
	if err := s.Announce(act, q.Params); err != nil {
		return nil, err
	}

	limited, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	result, err := s.run(limited, db, d, act, d.statements[g.Statement], params)
	switch {
	case err == nil:
		return result, nil
	case limited.Err() != nil && ctx.Err() == nil:
		return nil, act.OverLimit(fmt.Sprintf("it took more than %v", d.timeout), "sql."+d.name+".timeout")
	case overMaxValue(err):
		return nil, act.OverLimit(fmt.Sprintf("it works on a value or row of over %d bytes", s.maxValue()), "limits.response")
	}
	return nil, explain(act, err)
}

// permit finds the statement's grant, and counts its use.
func (s *Session) permit(act *grant.Act, q sandbox.Query) (*capabilities.SQLGrant, error) {
	i := slices.IndexFunc(s.Grants, func(g capabilities.SQLGrant) bool { return g.Database == q.Database && g.Statement == q.Statement })
	var named statement
	if d := s.Databases[q.Database]; d != nil {
		named = d.statements[q.Statement]
	}
	switch {
	case named.text == "":
		return nil, act.Refuse(grant.NotGranted, fmt.Sprintf("sql: {%.100q: {dsn: DSN, statements: {%.100q: SQL}}}", q.Database, q.Statement))
	case i < 0 || s.Grants[i].Digest != capabilities.Digest([]byte(named.text)):
		refusal := act.Refuse(grant.NotGranted, "list this tool in any tools of that database and statement")
		if refusal.Write = named.write; refusal.Write {
			refusal.Action = "sql.write"
		}
		return nil, refusal
	}
	g := &s.Grants[i]
	if act.Write = g.Write; g.Write {
		act.Action = "sql.write"
	}
	switch {
	case s.used[i] >= g.Max:
		return nil, act.Refuse(grant.UsedUp, "raise max on the statement")
	case len(q.Params) > s.MaxBytes:
		return nil, act.OverLimit(fmt.Sprintf("its parameters are over %d bytes", s.MaxBytes), "limits.response")
	case s.Pools.Secrets.In(q.Params):
		return nil, act.Refuse(grant.HoldsSecret, "")
	case s.used == nil:
		s.used = map[int]int{}
	}
	s.used[i]++
	return g, nil
}

// maxValue stops a value before it is in memory. It allows for hexadecimal, and for SQLite's own schema.
func (s *Session) maxValue() int { return min(2*s.MaxBytes+1<<20, 1<<30) }

// run commits last, so a write that fails or is over a limit is known not to have happened.
func (s *Session) run(ctx context.Context, db *sql.DB, d *Database, act *grant.Act, named statement, params []any) ([]byte, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if d.File != "" {
		if _, err := sqlite.Limit(conn, sqlitecodes.SQLITE_LIMIT_LENGTH, s.maxValue()); err != nil {
			return nil, err
		}
	}
	text := named.text
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: !act.Write})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()
	if !act.Write && d.File != "" {
		// The driver can interrupt a statement only until its first row, so all the work must come before that.
		text = fmt.Sprintf("WITH toolgate_rows AS MATERIALIZED (SELECT * FROM (%s) LIMIT %d) SELECT * FROM toolgate_rows", text, d.rows+1)
	}
	result, changed := []byte(`{"rows":[`), int64(0)
	if !named.givesRows() {
		var outcome sql.Result
		if outcome, err = tx.ExecContext(ctx, text, params...); err == nil {
			changed, err = outcome.RowsAffected()
		}
	} else {
		result, changed, err = s.appendRows(ctx, result, tx, d, act, text, params)
	}
	if err != nil {
		return nil, err
	}
	if !act.Write {
		act.Done()
		return append(result, `],"changed":0}`...), nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A commit that fails on a deferred constraint has an answer. Any other may have gone through.
	if err := tx.Commit(); err != nil {
		if _, answered := aboutData(err); !answered {
			act.Leave()
		}
		return nil, err
	}
	act.Done()
	return fmt.Appendf(result, `],"changed":%d}`, changed), nil
}

func overMaxValue(err error) bool {
	_, onPostgres := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err)
	e, onSQLite := errors.AsType[*sqlite.Error](err)
	return onPostgres || onSQLite && e.Code() == sqlitecodes.SQLITE_TOOBIG
}

func (s *Session) tooLarge(act *grant.Act) error {
	return act.OverLimit(fmt.Sprintf("its result is over %d bytes", s.MaxBytes), "limits.response")
}

// explain keeps from the guest any error that could show it the SQL or the DSN.
func explain(act *grant.Act, err error) error {
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok {
		return refusal
	}
	if message, ok := aboutData(err); ok {
		return fmt.Errorf("%v failed: %s", act.Deed, message)
	}
	return &grant.Fault{Told: act.String() + " failed", Cause: err}
}

// aboutData returns the message of an error that the parameters caused, such as a broken constraint.
func aboutData(err error) (string, bool) {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		const badValue, constraint, raised = "22", "23", "P0"
		return e.Message, len(e.Code) > 2 && slices.Contains([]string{badValue, constraint, raised}, e.Code[:2])
	}
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Error(), e.Code()&0xff == sqlitecodes.SQLITE_CONSTRAINT || e.Code() == sqlitecodes.SQLITE_MISMATCH
	}
	return "", false
}
