package cli_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestTheExampleServiceTakesACapability(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "service")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../examples/service").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Each must know the other's address before it starts, so this one stands in front of the host.
	var gate atomic.Pointer[process]
	public := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, gate.Load().url+r.URL.Path, http.StatusFound)
	}))
	defer public.Close()
	service := exec.CommandContext(t.Context(), program, "-issuer", public.URL, "-listen", "127.0.0.1:0")
	pipe, _ := service.StderrPipe()
	testkit.Must(t, service.Start())
	t.Cleanup(func() { _ = service.Wait() })
	log := bufio.NewScanner(pipe)
	log.Scan()
	_, address, _ := strings.Cut(log.Text(), "serving ")

	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": fmt.Sprintf(`
public_url: %s
tools: {notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}}
plugins: {notify: {config: {url: %q}, http: [{url: %[2]q, methods: POST, capability: true}]}}`, public.URL, address)})
	gate.Store(serve(t, dir))
	run(t, dir, "call", "notification_send", "--user", "u-1042", "--input", mail("a@corp.example"))
	if log.Scan(); !strings.Contains(log.Text(), `mail from "u-1042", through "cli"`) {
		t.Errorf("the service says %s", log.Text())
	}
	if status, _ := gate.Load().send("POST", address, "{}"); status != http.StatusUnauthorized {
		t.Errorf("without a capability, got %d", status)
	}
}
