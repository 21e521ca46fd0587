package host_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A collector keeps what it is sent while its status is 200.
type collector struct {
	*httptest.Server
	status, refused, largest atomic.Int64

	mu   sync.Mutex
	kept strings.Builder
}

func (c *collector) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	status := int(c.status.Load())
	if err != nil || request.Header.Get("X-Key") != "Splunk "+canary || request.Header.Get("Content-Type") != "application/x-ndjson" {
		status = http.StatusBadRequest
	}
	if status != http.StatusOK && request.URL.Path != "/elsewhere" {
		c.refused.Add(1)
		http.Redirect(w, request, "/elsewhere", status)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept.Write(body)
	c.largest.Store(max(c.largest.Load(), int64(len(body))))
}

func (c *collector) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept.String()
}

func collectorRig(t *testing.T, status int64) (*rig, *collector) {
	r, c := newRig(t, nil), &collector{}
	c.status.Store(status)
	c.Server = httptest.NewTLSServer(c)
	t.Cleanup(c.Close)
	r.restart(files{
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw})),
		"toolgate.yaml": settings + `sinks: [siem]
extensions: {siem: {use: http, config: {url: "` + c.URL + `/in", ca: ca.pem, token: {secret: mail_token}, header: X-Key, format: "Splunk {secret}"}}}`,
	})
	return r, c
}

func (r *rig) ledgerText() string {
	var text strings.Builder
	testkit.Must(r.t, ledger.List(r.node.Store, ledger.Filter{}, func(record []byte) error {
		_, err := fmt.Fprintf(&text, "%s\n", record)
		return err
	}))
	return text.String()
}

func (r *rig) wantCollected(c *collector) {
	r.t.Helper()
	want := r.ledgerText()
	testkit.Eventually(r.t, "the collector catches up", func() bool { return len(c.text()) >= len(want) })
	if got := c.text(); got != want || want == "" {
		r.t.Fatalf("the collector has\n%.2000s\nand the ledger\n%.2000s", got, want)
	}
}

func TestASinkCatchesUpAfterAnOutageAndARestart(t *testing.T) {
	r, c := collectorRig(t, http.StatusOK)
	r.want(r.notify(colleague), "")
	r.wantCollected(c)

	c.status.Store(http.StatusTemporaryRedirect)
	r.want(r.notify(colleague), "")
	testkit.Eventually(r.t, "it has tried again", func() bool { return c.refused.Load() >= 3 })
	if count := strings.Count(r.logged(), "is not taking records"); count != 1 {
		t.Errorf("the outage was logged %d times", count)
	}
	testkit.Eventually(r.t, "its status shows the outage", func() bool {
		got := r.node.Current().CheckExtensions(t.Context())[0]
		return got.Name == "siem" && got.Behind == 5 && strings.Contains(fmt.Sprint(got.Err), "status 307")
	})
	c.status.Store(http.StatusOK)
	r.wantCollected(c)
	r.awaitLog("is taking records again")

	c.status.Store(http.StatusServiceUnavailable)
	journal := ledger.NewJournal(r.node.Ledger)
	for range 1500 {
		journal.Add(ledger.Record{Stage: ledger.Admin, Detail: strings.Repeat("long ", 1000)})
	}
	testkit.Must(t, journal.Commit())
	r.stop()
	c.status.Store(http.StatusOK)
	r.restart(nil)
	r.wantCollected(c)
	if largest := c.largest.Load(); largest > 520<<10 {
		t.Errorf("one batch had %d bytes", largest)
	}
}

func TestACallerCannotMakeARecordTooLargeForASink(t *testing.T) {
	r := newRig(t, files{
		"plugins/lister/plugin.yaml": `{name: lister, tools: [{name: list, export: relay, input: {type: object, properties: {ids: {type: array, items: {type: string}}}}}]}`,
		"toolgate.yaml":              strings.Replace(settings, "tools:\n", "tools:\n  list: {resource: {type: Thing, id: \"{ids}\"}}\n", 1),
	})
	ids := make([]string, 250)
	for i := range ids {
		ids[i] = fmt.Sprint(i, strings.Repeat(`"`, 2000))
	}
	input, _ := json.Marshal(map[string]any{"ids": ids})
	r.want(r.call("list", string(input)), api.PolicyDenied)
	if text := r.ledgerText(); len(text) > 128<<10 || !strings.Contains(text, "and 246 more") {
		t.Errorf("the ledger has %d bytes: %.500s", len(text), text)
	}
}

func TestHostsThatShareAWorkspaceDeliverInOrder(t *testing.T) {
	r, c := collectorRig(t, http.StatusOK)
	var calls sync.WaitGroup
	for range 3 {
		other, n := r.open()
		defer other.Close()
		calls.Go(func() {
			for range 20 {
				other.Call(t.Context(), staff, proposal("calculator", sum))
				n.Current().CheckExtensions(t.Context()) // It delivers at once, so that the hosts contend.
			}
		})
	}
	calls.Wait()
	r.wantCollected(c)
}

func TestADeadSinkLosesNothingAndBlocksNothing(t *testing.T) {
	for _, mood := range []string{"die", "hang"} {
		t.Run(mood, func(t *testing.T) {
			// A call or a Close that waited for the hung one would outlast the test.
			r := puppetRig(t, "{file: mail_token}", "timeout: 24h", "sinks: [puppet]")
			r.write(files{"mood": mood})
			r.want(r.notify(colleague), "")
			testkit.Eventually(r.t, "it was started", func() bool { return len(r.notes("pids")) > 0 })
			r.want(r.notify(colleague), "")
			r.stop()
			if got := r.notes("delivered"); len(got) > 0 {
				t.Fatalf("it took %v", got)
			}
			r.restart(files{"mood": ""})
			count := len(r.records(""))
			testkit.Eventually(r.t, "it catches up", func() bool { return len(r.notes("delivered")) >= count })
			for i, seq := range r.notes("delivered") {
				if seq != strconv.Itoa(i+1) {
					t.Fatalf("it took %v", r.notes("delivered"))
				}
			}
		})
	}
}

func TestCloseFlushesTheEmbeddingProgramsSink(t *testing.T) {
	var got strings.Builder
	r := newRig(t, nil, host.WithSink("own", func(_ context.Context, records []extension.Record) error {
		for _, record := range records {
			fmt.Fprintf(&got, "%s\n", record.JSON)
		}
		return nil
	}))
	r.want(r.notify(colleague), "")
	want := r.ledgerText()
	if r.stop(); got.String() != want {
		t.Errorf("got %s\nwant %s", &got, want)
	}
}
