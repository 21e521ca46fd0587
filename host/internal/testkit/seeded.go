package testkit

import (
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
)

// SeededPostgres runs a script in a schema of its own, and returns the DSN.
// It skips the test unless TOOLGATE_TEST_POSTGRES is set.
func SeededPostgres(t testing.TB, script string) (dsn string) {
	t.Helper()
	address := os.Getenv("TOOLGATE_TEST_POSTGRES")
	if address == "" {
		t.Skip("TOOLGATE_TEST_POSTGRES is not set")
	}
	settings := newSchema(t, address)
	conn, err := pgx.ConnectConfig(t.Context(), settings)
	Must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), script)
	Must(t, err)

	schema := settings.RuntimeParams["search_path"]
	if u, err := url.Parse(address); err == nil && u.Scheme != "" {
		query := u.Query()
		query.Set("search_path", schema)
		u.RawQuery = query.Encode()
		return u.String()
	}
	return address + " search_path=" + schema
}
