package cli_test

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestReloadByCommandAndBySignal(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, nil)
	p, token := serve(t, dir), agentToken(t, dir)
	testkit.Write(t, dir, testkit.Files{"policies/stop.cedar": "forbid (principal,"})
	command := toolgate(t, dir, "reload")
	if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), "stop.cedar:1") {
		t.Errorf("reload exits with %v: %s", command.ProcessState, output)
	}
	testkit.Must(t, p.Process.Signal(syscall.SIGHUP))
	p.await("stop.cedar:1")
	want(t, p.notify(token, "a@corp.example"), "")

	testkit.Write(t, dir, testkit.Files{"policies/stop.cedar": forbidMail})
	if report := run(t, dir, "reload"); !strings.Contains(report, fmt.Sprintf("/%d ", p.Process.Pid)) {
		t.Errorf("reload says %s", report)
	}
	want(t, p.notify(token, "a@corp.example"), api.PolicyDenied)

	testkit.Must(t, os.Remove(filepath.Join(dir, "policies/stop.cedar")))
	testkit.Must(t, p.Process.Signal(syscall.SIGHUP))
	p.await(`"reloaded"`)
	want(t, p.notify(token, "a@corp.example"), "")
	if report := run(t, dir, "reload", "--json"); !strings.Contains(report, `"changed":false`) {
		t.Errorf("reload says %s", report)
	}
}

func TestWatchNeverActsOnAHalfWrittenFile(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, nil)
	p, token := serve(t, dir, "--watch"), agentToken(t, dir)
	file, err := os.Create(filepath.Join(dir, "policies/probe.cedar"))
	testkit.Must(t, err)
	// This half is a valid policy, and a dangerous one.
	_, err = file.WriteString(`permit (principal, action == Action::"echo", resource);`)
	testkit.Must(t, err)
	time.Sleep(2 * time.Second)
	want(t, p.call(token, "echo", `{"text":"secret"}`), api.PolicyDenied)
	_, err = file.WriteString(`forbid (principal, action == Action::"echo", resource) when { context.input.text == "secret" };`)
	testkit.Must(t, errors.Join(err, file.Close()))
	p.await(`"reloaded"`)
	want(t, p.call(token, "echo", `{"text":"secret"}`), api.PolicyDenied)

	testkit.Write(t, dir, testkit.Files{"toolgate.yaml": "plugins: ["})
	p.await("the running version stays")
	if want(t, p.call(token, "echo", `{"text":"plain"}`), ""); len(p.logged("reloaded")) != 1 {
		t.Errorf("it logged %v", p.logged("reload"))
	}
}

func TestADrainLetsCallsFinishAndEndsStreams(t *testing.T) {
	t.Parallel()
	m := newMailbox(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	m.before = func() {
		close(arrived)
		<-release
	}
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": m.settings})
	p, token := serve(t, dir, "--metrics", "127.0.0.1:0"), agentToken(t, dir)
	answer, streamed := make(chan api.Result), make(chan string)
	go func() { answer <- p.notify(token, "a@corp.example") }()
	go func() {
		status, _ := p.send("GET", p.url+"/mcp", "", "Authorization", "Bearer "+token, "Accept", "text/event-stream")
		streamed <- fmt.Sprint(status)
	}()
	<-arrived
	testkit.Eventually(t, "the stream is open", func() bool {
		_, metrics := p.send("GET", p.metrics, "")
		return strings.Contains(metrics, `toolgate_in_use{limit="streams"} 1`)
	})
	testkit.Must(t, p.Process.Signal(syscall.SIGTERM))
	if status := <-streamed; status != "200" {
		t.Errorf("the stream had status %s", status)
	}
	if status, why := p.send("GET", strings.Replace(p.metrics, "metrics", "readyz", 1), ""); status != 503 || why != "draining\n" {
		t.Errorf("got %d %s", status, why)
	}
	close(release)
	want(t, <-answer, "")
	testkit.Must(t, p.Wait())
}

func TestADrainGivesABalancerTime(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": "drain: 10m" + newMailbox(t).settings})
	p, token := serve(t, dir), agentToken(t, dir)
	testkit.Must(t, p.Process.Signal(syscall.SIGTERM))
	p.await("draining")
	if want(t, p.call(token, "calculator", sum), ""); p.ready() {
		t.Error("it is ready")
	}
}

// certify writes a certificate for loopback, and returns a client that trusts only that.
func certify(t *testing.T, dir string) *http.Client {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	testkit.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(t, err)
	chain, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	testkit.Write(t, dir, testkit.Files{"tls/cert": string(chain), "tls/key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))})
	roots.AppendCertsFromPEM(chain)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func TestTLSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": "tls: {cert: tls/cert, key: tls/key}" + newMailbox(t).settings})
	if output, err := toolgate(t, dir, "serve", "--listen", "127.0.0.1:0").CombinedOutput(); err == nil || !strings.Contains(string(output), "toolgate.yaml:1:1: tls/cert: no such file") {
		t.Errorf("got %s, %v", output, err)
	}
	client := certify(t, dir)
	p, token := serve(t, dir), agentToken(t, dir)
	p.client = client
	if pending := want(t, p.notify(token, "a@partner.example"), api.ApprovalRequired); !strings.HasPrefix(pending.Approval.URL, "https://localhost:") {
		t.Errorf("the link is %s", pending.Approval.URL)
	}
	if status, _ := p.send("GET", strings.Replace(p.url, "https", "http", 1)+"/healthz", ""); status == http.StatusOK {
		t.Error("it speaks plain HTTP too")
	}
	p.client = certify(t, dir)
	testkit.Eventually(t, "the new certificate is used", p.ready)
}

func TestMetricsTracesAndLogsHaveNothingThatTheAgentWrote(t *testing.T) {
	t.Parallel()
	const traceID, parentID, planted = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7", "planted"
	var mu sync.Mutex
	var names []string
	spans := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil || r.URL.Path != "/v1/traces" || bytes.Contains(body, []byte(planted)) {
			t.Errorf("%s got %q, %v", r.URL, body, err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, span := range export.ResourceSpans[0].ScopeSpans[0].Spans {
			if hex.EncodeToString(span.TraceId) == traceID && (span.Name == "toolgate.call") == (hex.EncodeToString(span.ParentSpanId) == parentID) {
				names = append(names, strings.TrimPrefix(span.Name, "toolgate."))
			}
		}
	}))
	defer spans.Close()
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": "metrics: 127.0.0.1:0" + newMailbox(t).settings})
	p, token := launch(t, dir, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + spans.URL}, "--log-level", "debug").started(), agentToken(t, dir)
	traceparent := "00-" + traceID + "-" + parentID + "-01"
	want(t, p.call(token, "notification_send", mail(planted+"@corp.example"), "Traceparent", traceparent, "Tracestate", "a="+planted), "")
	want(t, p.call(token, "calculator", `{"`+planted+`":1},"_meta":{"traceparent":"`+traceparent+`"}`), api.InputInvalid)
	for i := range 5 {
		want(t, p.call(token, fmt.Sprint(planted, i), "{}"), api.ToolUnknown)
	}

	_, metrics := p.send("GET", p.metrics, "")
	for _, line := range []string{
		`toolgate_calls_total{code="tool.unknown",status="blocked",tool=""} 5`, `toolgate_call_seconds_count{tool="notification_send"} 1`,
		"toolgate_ready 1", "toolgate_store_commits_total", "process_resident_memory_bytes",
	} {
		if !strings.Contains(metrics, line) || strings.Contains(metrics, planted) {
			t.Errorf("%s is not in %s, or %s is", line, metrics, planted)
		}
	}
	if status, _ := p.send("GET", p.url+"/metrics", ""); status != http.StatusNotFound {
		t.Errorf("the agents' address has metrics: %d", status)
	}
	testkit.Must(t, errors.Join(p.Process.Signal(syscall.SIGTERM), p.Wait()))
	p.await("draining")
	mu.Lock()
	defer mu.Unlock()
	if want := strings.Fields("read decide narrow consult issue verify redeem http run record call read record call"); !slices.Equal(names, want) {
		t.Errorf("the caller's trace has %v", names)
	}
	if len(p.logged("a call ended")) != 7 || len(p.logged(planted)) > 0 {
		t.Errorf("it logged %v", p.logged(""))
	}
}

func TestTailFollowsTheLedgerAndAServerSignsAndPrunesIt(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, testkit.Files{"toolgate.yaml": newMailbox(t).settings + "ledger: {retain: 30d}"})
	state, err := node.OpenState(dir, node.Options{Store: testkit.StoreOf(dir)})
	testkit.Must(t, err)
	testkit.Must(t, ledger.NewJournal(state.Ledger).Commit(ledger.Record{Time: time.Now().AddDate(0, 0, -31)}, ledger.Record{Time: time.Now().AddDate(0, 0, -29)}))
	defer state.Close()
	token := agentToken(t, dir)
	tail := toolgate(t, dir, "audit", "tail", "--stage", "admin")
	pipe, _ := tail.StdoutPipe()
	testkit.Must(t, tail.Start())
	defer time.AfterFunc(time.Minute, func() { _ = tail.Process.Kill() }).Stop()
	lines := bufio.NewScanner(pipe)
	next := func(text string) {
		if lines.Scan(); !strings.Contains(lines.Text(), text) {
			t.Errorf("got %q, want %s", lines.Text(), text)
		}
	}
	next("token.create")
	want(t, serve(t, dir).call(token, "calculator", sum), "")
	next("audit.prune through record 1")
	testkit.Eventually(t, "all is signed", func() bool {
		verified, err := state.Ledger.Verify("")
		return err == nil && verified.Signed == 8
	})
	testkit.Must(t, tail.Process.Signal(os.Interrupt))
	testkit.Must(t, tail.Wait())
}
