package testkit

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A Postgres is a server of a test's own, which it may stop.
type Postgres struct {
	URL string
	t   testing.TB
	dir string
}

// OwnPostgres starts a server. It skips the test unless the tests run on PostgreSQL, whose programs must then be on the PATH.
func OwnPostgres(t testing.TB) *Postgres {
	t.Helper()
	if !HasPostgres() {
		t.Skip("TOOLGATE_TEST_POSTGRES is not set")
	}
	// A test's own folder has too long a path for a socket, and is closed to other accounts.
	dir, err := os.MkdirTemp("", "postgres-")
	Must(t, err)
	p := &Postgres{URL: "postgres://toolgate@/postgres?host=" + url.QueryEscape(dir), t: t, dir: dir}
	t.Cleanup(func() {
		_ = p.command("pg_ctl", "-D", "db", "-m", "immediate", "stop").Run()
		_ = os.RemoveAll(dir)
	})
	if os.Geteuid() == 0 {
		Must(t, exec.CommandContext(t.Context(), "chown", "nobody", dir).Run()) //nolint:gosec // It is the test's folder.
	}
	p.run("initdb", "-D", "db", "-U", "toolgate", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	p.Start()
	return p
}

func (p *Postgres) command(words ...string) *exec.Cmd {
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		words = append([]string{"runuser", "-u", "nobody", "--"}, words...)
	}
	command := exec.CommandContext(context.Background(), words[0], words[1:]...) //nolint:gosec // The test names it.
	command.Dir = p.dir
	return command
}

// run runs one of PostgreSQL's programs, in the server's folder.
func (p *Postgres) run(words ...string) {
	p.t.Helper()
	if output, err := p.command(words...).CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %v\n%s", words, err, output)
	}
}

// Start starts it with a setting that loses the latest commits in a crash, unless the client overrules it.
func (p *Postgres) Start() {
	p.run("pg_ctl", "-w", "-D", "db", "-l", "log", "-o", "-k "+p.dir+" -h '' -c synchronous_commit=off -c wal_writer_delay=10s", "start")
}

// Crash stops it with no checkpoint.
func (p *Postgres) Crash() { p.run("pg_ctl", "-w", "-D", "db", "-m", "immediate", "stop") }

// A Relay is the network between a host and PostgreSQL.
type Relay struct {
	URL string
	// Silent loses all that is sent, and Delay is added to each round trip.
	Silent atomic.Bool
	Delay  atomic.Int64
	// LoseAnswerTo is a text. The next message that has it arrives, and nothing more comes back on its connection.
	LoseAnswerTo atomic.Pointer[string]
}

// NewRelay listens on loopback, for the server that dsn names.
func NewRelay(t testing.TB, dsn string) *Relay {
	t.Helper()
	settings, err := pgconn.ParseConfig(dsn)
	Must(t, err)
	network, address := pgconn.NetworkAddress(settings.Host, settings.Port)
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	u, err := url.Parse(dsn)
	Must(t, err)
	query := u.Query()
	query.Del("host")
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	r := &Relay{URL: u.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.connect(client, network, address)
		}
	}()
	return r
}

func (r *Relay) connect(client net.Conn, network, address string) {
	defer client.Close()
	server, err := (&net.Dialer{}).DialContext(context.Background(), network, address)
	if err != nil {
		return
	}
	defer server.Close()
	var deaf atomic.Bool
	go func() {
		defer client.Close()
		forward(server, client, func([]byte) bool { return !deaf.Load() })
	}()
	forward(client, server, func(message []byte) bool {
		if text := r.LoseAnswerTo.Load(); text != nil && bytes.Contains(message, []byte(*text)) {
			r.LoseAnswerTo.Store(nil)
			deaf.Store(true)
		}
		time.Sleep(time.Duration(r.Delay.Load()))
		return !r.Silent.Load()
	})
}

func forward(from, to net.Conn, passes func(message []byte) bool) {
	buffer := make([]byte, 1<<20)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if passes(buffer[:n]) {
			_, _ = to.Write(buffer[:n])
		}
	}
}
