package egress_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

func TestANameIsCheckedAtEachConnection(t *testing.T) {
	n := &nowhere{address: publicAddress}
	s, _ := session(t, n.network(), `{url: "https://a.example/"}`, nil)
	if _, err := s.Do(t.Context(), sandbox.Request{URL: "https://a.example/"}); !errors.Is(err, errDialed) || n.lookups.Load() != 3 {
		t.Errorf("with two retries, got %v, after %d look-ups", err, n.lookups.Load())
	}
	n.address = "10.0.0.1"
	if _, err := s.Do(t.Context(), sandbox.Request{URL: "https://a.example/"}); !refused(err) {
		t.Errorf("on a second look-up, got %v", err)
	}
}

func refused(err error) bool {
	_, ok := errors.AsType[*grant.Refusal](err)
	return ok
}

func TestAPrivateAuthorityAndPooledConnections(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	rule := `{url: "` + server.URL + `/"}`
	first, _ := sessionVia(t, egress.SystemNetwork, trusting(t, server), rule, nil)
	for range 5 {
		later := *first
		if _, err := later.Do(t.Context(), sandbox.Request{URL: server.URL}); err != nil || connections.Load() != 1 {
			t.Errorf("got %v, on connection %d", err, connections.Load())
		}
	}
	wary, _ := session(t, egress.SystemNetwork, rule, nil)
	if _, err := wary.Do(t.Context(), sandbox.Request{URL: server.URL}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("without the authority, got %v", err)
	}
}

// A proxy tunnels every CONNECT to one server, and answers other requests itself.
type proxy struct {
	behind string
	mu     sync.Mutex
	seen   []string
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.seen = append(p.seen, r.Method+" "+r.RequestURI+r.Header.Get("Authorization"))
	p.mu.Unlock()
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("gate:"+key)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	if r.Method != http.MethodConnect {
		fmt.Fprint(w, "from the proxy")
		return
	}
	server, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", p.behind)
	if err != nil {
		panic(err)
	}
	client, _, _ := http.NewResponseController(w).Hijack()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
	_ = client.Close()
}

func TestAConfiguredProxy(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+key, r.Header.Get("Proxy-Authorization"))
	}))
	defer server.Close()
	p := &proxy{behind: server.Listener.Addr().String()}
	front := httptest.NewServer(p)
	defer front.Close()
	network := egress.Network{
		Lookup: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			if strings.HasPrefix(host, "unknown.") {
				return nil, errors.New("no such host")
			}
			return []netip.Addr{netip.MustParseAddr(map[bool]string{true: "10.0.0.1", false: publicAddress}[strings.HasPrefix(host, "inner.")])}, nil
		},
		// Only the test's own servers are dialled.
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != front.Listener.Addr().String() && address != p.behind {
				return nil, errDialed
			}
			return egress.SystemNetwork.Dial(ctx, network, address)
		},
	}
	exit := fmt.Sprintf(`%s, proxy: "http://gate@%s", proxy_secret: k, no_proxy: [direct.example.com]`, trusting(t, server), front.Listener.Addr())
	s, _ := sessionVia(t, network, exit, `{url: "https://*.example.com/", secret: k}, {url: "http://*.example.com/"}, {url: "`+server.URL+`/"}`, nil)
	for _, c := range [][2]string{
		{"https://api.example.com/", "true"}, {"https://unknown.example.com/", "true"}, {"http://api.example.com/", "from the proxy"}, {server.URL, "false"},
		{"https://inner.example.com/", "may not be reached"}, {"http://unknown.example.com/", "no such host"}, {"https://direct.example.com/", "dialed"},
	} {
		response, err := s.Do(t.Context(), sandbox.Request{URL: c[0]})
		if string(response.Body) != c[1] && (err == nil || !strings.Contains(err.Error(), c[1])) {
			t.Errorf("%s gave %q, %v; want %q", c[0], response.Body, err, c[1])
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.seen, []string{"CONNECT api.example.com:443", "CONNECT unknown.example.com:443", "GET http://api.example.com/"}) {
		t.Errorf("the proxy saw %q", p.seen)
	}
}

func TestAPlaceholderIsSwappedOnlyWhereTheRuleSays(t *testing.T) {
	const refusal = "refused"
	for _, c := range []struct{ use, written, want string }{
		{`p`, "token @", "token $|@|@|@"},
		{`{name: p, header: Authorization}`, "Token token=@", "Token token=$|@|@|@"},
		{`{name: p, header: Authorization}`, "@", "$|@|@|@"},
		{`{name: p, header: X-Other}`, "token @", "token @|$|@|@"},
		{`{name: p, query: key}`, "token @", "token @|@|$|@"},
		{`{name: p, format: "Key {secret}"}`, "token @", "Key $|@|@|@"},
		{`p`, "mine", "Bearer $|@|@|@"},
		// The config has no placeholder for this one.
		{`k`, "token " + secret.Placeholder("k"), "Bearer $|@|@|@"},
		{`p`, "@@", refusal}, {`p`, "token @ more", refusal}, {`p`, "Basic @", refusal}, {`p`, strings.Repeat("x", 100) + " @", refusal},
	} {
		fill := strings.NewReplacer("@", secret.Placeholder("p"), "$", key).Replace
		var got string
		_, do := served(t, `{url: UP/, methods: POST, secret: `+c.use+`}`, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got = strings.Join([]string{r.Header.Get("Authorization"), r.Header.Get("X-Other"), r.URL.Query().Get("key"), string(body)}, "|")
		})
		_, err := do(sandbox.Request{Method: "POST", URL: fill("/?key=@"), Headers: map[string]string{"Authorization": fill(c.written), "X-Other": fill("@")}, Body: []byte(fill("@"))})
		if refused(err) && got == "" {
			got = refusal
		}
		if got != fill(c.want) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
