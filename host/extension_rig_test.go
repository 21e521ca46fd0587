package host_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const (
	domainSchema = "entity Domain { class: String };"
	puppetToken  = "first-login-8d1f"
)

// withMailToken is the rig's settings, with another source for the mail's secret.
func withMailToken(source string) string {
	return strings.Replace(settings, "{file: mail_token}", source, 1)
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// puppetRig has the extension "puppet", with more keys for it and more settings.
func puppetRig(t *testing.T, mailToken, keys, more string) *rig {
	r := newRig(t, nil)
	self, err := os.Executable()
	testkit.Must(t, err)
	script := "#!/bin/sh\nexec '" + self + "'\n"
	r.write(files{"ext/puppet": script})
	testkit.Must(t, os.Chmod(r.path("ext/puppet"), 0o700))
	r.restart(files{
		"policies/types.cedarschema": domainSchema,
		"login":                      puppetToken,
		"toolgate.yaml": withMailToken(mailToken+"\n  login: {file: login}") + more + `
extensions:
  puppet: {path: ext/puppet, sha256: ` + digestOf(script) + `, env: {TEST_ROLE: puppet}, config: {token: {secret: login}}, ` + keys + `}
`})
	return r
}

func resolverRig(t *testing.T, keys string) *rig {
	return puppetRig(t, "{file: mail_token}", "types: [Domain], "+keys, "facts: [puppet]")
}

func (r *rig) notes(file string) []string {
	content, _ := os.ReadFile(filepath.Join(r.dir, file))
	return strings.Fields(string(content))
}

func (r *rig) killPuppet() {
	pids := r.notes("pids")
	pid, err := strconv.Atoi(pids[len(pids)-1])
	testkit.Must(r.t, err)
	process, err := os.FindProcess(pid)
	testkit.Must(r.t, errors.Join(err, process.Kill()))
}

func (r *rig) noPuppetRuns() bool {
	lock := flock.New(r.path("alive"))
	defer lock.Close()
	free, err := lock.TryLock()
	testkit.Must(r.t, err)
	return free
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	testkit.Eventually(r.t, "the log has "+text, func() bool { return strings.Contains(r.logged(), text) })
}

func (r *rig) recovers() {
	r.t.Helper()
	testkit.Eventually(r.t, "a call succeeds", func() bool { return r.notify(colleague).Status == api.Success })
}

// sentWith sends a mail, and checks the secret that went with it.
func (r *rig) sentWith(secret string) {
	r.t.Helper()
	got := make(chan string, 1)
	r.handle(func(_ http.ResponseWriter, request *http.Request) { got <- request.Header.Get("Authorization") })
	defer r.handle(nil)
	r.want(r.notify(colleague), "")
	if header := <-got; header != "Bearer "+secret {
		r.t.Fatalf("the service got %q, want %q", header, secret)
	}
}

// sendsNothing tries to send a mail, and checks the cause that the operator is given.
func (r *rig) sendsNothing(cause string) {
	r.t.Helper()
	before := len(r.requests())
	records := r.records(r.want(r.notify(colleague), api.SecretUnavailable).CorrelationID)
	if detail := records[len(records)-1].Detail; !strings.Contains(detail, cause) {
		r.t.Errorf("%q lacks %q", detail, cause)
	}
	r.wantRequests(before)
}
