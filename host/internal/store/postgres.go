package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// A lock on a table would also be one against its vacuum.
const lockWriters = "SELECT pg_advisory_xact_lock(hashtext('toolgate'), hashtext(current_schema()))"

const patience = 4 * time.Second

var postgres = dialect{
	goose: goose.DialectPostgres,
	// A node that freezes in its turn is cut off.
	begin: `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '3s';
		SET LOCAL idle_in_transaction_session_timeout = '5s'; ` + lockWriters,
	exclude:       "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; " + lockWriters,
	clock:         "SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::BIGINT",
	place:         "SELECT 'ledger'::regclass::oid || ' ' || 'approvals'::regclass::oid",
	rowsPerInsert: 64,
	prepares:      true,
	patience:      patience,
}

// OpenPostgres opens a database that any number of processes may share. Its errors do not repeat the address, which may have a password.
func OpenPostgres(address string, now func() time.Time) (*Store, error) {
	settings, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	settings.RuntimeParams["application_name"] = cmp.Or(settings.RuntimeParams["application_name"], "toolgate")
	// Of several hosts, each gets a part of the patience.
	settings.ConnectTimeout = cmp.Or(settings.ConnectTimeout, patience/2)
	// A standby would show tokens that have been revoked.
	settings.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	db := stdlib.OpenDB(*settings, stdlib.OptionAfterConnect(prepareSession))
	db.SetConnMaxLifetime(time.Minute) // A server that has moved is found within this time.
	name := fmt.Sprintf("%s:%d/%s/%s", settings.Host, settings.Port, settings.Database, cmp.Or(settings.RuntimeParams["search_path"], settings.RuntimeParams["options"], settings.User))
	return start(name, db, &postgres, now, func() func() error { return func() error { return nil } })
}

func parseAddress(address string) (*pgx.ConnConfig, error) {
	malformed := errors.New("it is not a PostgreSQL address; write it as in postgres://user@host/database, with a password's punctuation in % escapes")
	u, err := url.Parse(address)
	// With an @ there, a password has been taken for a host and a database.
	if err != nil || !strings.HasPrefix(u.Scheme, "postgres") || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, malformed
	}
	if settings, err := pgx.ParseConfig(address); err == nil {
		return settings, nil
	}
	// The parser's error repeats what it was given.
	query := u.Query()
	maps.DeleteFunc(query, func(key string, _ []string) bool {
		return strings.Contains(key, "password") || strings.Contains(key, "@")
	})
	u.User, u.RawQuery = nil, query.Encode()
	_, err = pgx.ParseConfig(u.String())
	return nil, cmp.Or(err, malformed)
}

func prepareSession(ctx context.Context, session *pgx.Conn) error {
	var hasSchema bool
	// With synchronous_commit off, a crash could undo a commit.
	err := session.QueryRow(ctx, `SELECT current_schema() IS NOT NULL,
		(SELECT set_config('synchronous_commit', 'on', FALSE) WHERE current_setting('synchronous_commit') = 'off')`).Scan(&hasSchema, nil)
	switch encoding := session.PgConn().ParameterStatus("server_encoding"); {
	case err != nil:
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		err = fmt.Errorf("its encoding is %s, which cannot hold every record; create it with ENCODING 'UTF8'", encoding)
	case !hasSchema:
		err = errors.New("search_path names no schema that this role may use; create it first")
	}
	if err != nil {
		_ = session.Close(ctx)
	}
	return err
}

// pipeline is writer.send in one round trip.
func pipeline(connection *sql.Conn, all []statement) (done int, changed int64, _ error) {
	wait := newWait(patience)
	defer wait.end()
	var batch pgx.Batch
	var declined error
	for _, s := range all {
		batch.Queue(s.query, s.args...).Query(func(rows pgx.Rows) error {
			for declined == nil && rows.Next() {
				if s.each != nil {
					declined = s.each(rows.Scan)
				}
			}
			if rows.Close(); rows.Err() == nil {
				done, changed = done+1, rows.CommandTag().RowsAffected()
				wait.timer.Reset(patience)
			}
			return rows.Err()
		})
	}
	err := connection.Raw(func(driver any) error {
		session, _ := driver.(*stdlib.Conn)
		return session.Conn().SendBatch(wait.Context, &batch).Close()
	})
	return done, changed, cmp.Or(wait.failure(err), declined)
}

func isRefusal(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.SeverityUnlocalized == "ERROR"
}
