package egress_test

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

const key = "s3cret/key+value="

var errDialed = errors.New("dialed")

// nowhere is a network that opens no socket: every name has the given address, and every dial fails.
type nowhere struct {
	address string
	lookups atomic.Int32
}

func (n *nowhere) network() egress.Network {
	return egress.Network{
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			n.lookups.Add(1)
			return []netip.Addr{netip.MustParseAddr(n.address)}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errDialed },
	}
}

const publicAddress = "93.184.216.34"

func session(t testing.TB, network egress.Network, rules string, values map[string]any) (*egress.Session, error) {
	t.Helper()
	return sessionVia(t, network, "", rules, values)
}

// sessionVia also takes egress settings. Its plugin's config has a placeholder for the secret p.
func sessionVia(t testing.TB, network egress.Network, exit, rules string, values map[string]any) (*egress.Session, error) {
	t.Helper()
	report, settings := &config.Report{}, config.Settings{}
	config.Decode("toolgate.yaml", []byte("egress: {"+exit+"}\nplugins: {a: {http: ["+rules+"]}}"), &settings, report)
	secrets := secret.New(secret.Sources{Provider: func(context.Context, string) (string, error) { return key, nil }})
	client := egress.NewClient(network, egress.NewExit("", settings.Egress, report), secrets, "")
	t.Cleanup(client.Close)
	var grants capabilities.Grants
	for _, source := range settings.Plugins["a"].HTTP {
		if err := egress.NewRule("", source, []string{"p"}, report).Grant(func(name string) (any, error) { return values[name], nil }, &grants); err != nil {
			return nil, err
		}
	}
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	return &egress.Session{Client: client, Grants: grants.HTTP, MaxBytes: 1 << 16, Announce: func(*grant.Act, []byte) error { return nil }}, nil
}

// trusting returns the setting that makes a test server's certificate a private authority.
func trusting(t *testing.T, server *httptest.Server) string {
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("ca: %q", file)
}

// allowed reports whether a request gets as far as a dial. One that does not must not be looked up.
func allowed(t testing.TB, rules string, values map[string]any, request sandbox.Request) bool {
	t.Helper()
	n := &nowhere{address: publicAddress}
	s, err := session(t, n.network(), rules, values)
	if err != nil {
		return false
	}
	_, err = s.Do(t.Context(), request)
	if _, refused := errors.AsType[*grant.Refusal](err); refused == errors.Is(err, errDialed) || refused && n.lookups.Load() > 0 {
		t.Errorf("%q gave %v after %d look-ups", request.URL, err, n.lookups.Load())
	}
	return errors.Is(err, errDialed)
}

const grants = `{url: "https://api.example.com/v1/repos/{repo}/**"}, {url: "https://*.cdn.example.com/**"}, {url: "https://x.example/*/é"}`

func TestURLs(t *testing.T) {
	const base = "https://api.example.com/v1/repos/"
	for want, urls := range map[bool][]string{
		true: {
			base + "gate", base + "gate/", base + "gate/issues/1?page=2", base + "g%61te/a%20b", "https://API.Example.com./v1/repos/gate", "HTTPS://api.example.com:443/v1/repos/gate",
			"https://a.cdn.example.com", "https://a.cdn.example.com/x/y", "https://x.example/any/%C3%A9",
		},
		false: {
			"http://api.example.com/v1/repos/gate", "https://api.example.com:8443/v1/repos/gate", "https://api.example.com:0443/v1/repos/gate",
			"https://api.example.com.evil.test/v1/repos/gate", "https://api.example.com@evil.test/v1/repos/gate", "https://u:p@api.example.com/v1/repos/gate",
			"https://[api.example.com]/v1/repos/gate", "https:api.example.com/v1/repos/gate", "/v1/repos/gate", "file:///v1/repos/gate", "",
			base, base + "other", base + "gatex", base + "GATE", base + "gate/../other", base + "gate/%2e%2E/other", base + "gate/.%2e/x", base + "gate/./x",
			base + "gate/..;/other", base + "gate/%252e%252e/other", base + "gate%2fissues", base + "gate/a%2f..%2f..", base + `gate/..\x`, base + "gate//x", base + "gate/%00",
			base + "gate/é%2f..", base + "gate?_method=DELETE", base + "gate?a=b c",
			"https://cdn.example.com/", "https://a.b.cdn.example.com/", "https://.cdn.example.com/", "https://*.cdn.example.com/", "https://acdn.example.com/",
			"https://x.example/a/b/é", "https://x.example//é",
		},
	} {
		for _, url := range urls {
			if allowed(t, grants, map[string]any{"repo": "gate"}, sandbox.Request{URL: url}) != want {
				t.Errorf("%s: want %t", url, want)
			}
		}
	}
	if allowed(t, grants, map[string]any{"repo": "gate"}, sandbox.Request{Method: "DELETE", URL: base + "gate"}) {
		t.Error("a rule with no methods allows DELETE")
	}
}

// Whatever the value, the grant reaches that repository or none.
func FuzzAValueNeverWidensAGrant(f *testing.F) {
	for _, repo := range []string{"..", "", "a/b", "a?b", "a#b", "*", "**", "%2a", "oth%65r", "{repo}", "é", "a b"} {
		f.Add(repo)
	}
	f.Fuzz(func(t *testing.T, repo string) {
		values := map[string]any{"repo": repo}
		for _, path := range []string{"/v1/repos/other", "/v1/repos/other/x", "/v1/repos/a/b", "/v1/repos/", "/v1/x"} {
			if repo != "other" && repo != "a" && allowed(t, grants, values, sandbox.Request{URL: "https://api.example.com" + path}) {
				t.Errorf("%q opens %s", repo, path)
			}
		}
		const tenants = `{url: "https://{repo}.example.com/"}`
		if !strings.EqualFold(repo, "other") && allowed(t, tenants, values, sandbox.Request{URL: "https://other.example.com/"}) {
			t.Errorf("%q opens another host", repo)
		}
	})
}

// Whatever is allowed is, as a server reads it, within the grant.
func FuzzURL(f *testing.F) {
	f.Add("https://api.example.com/v1/repos/gate/a%20b?x=1#y")
	f.Fuzz(func(t *testing.T, text string) {
		if !allowed(t, `{url: "https://api.example.com/v1/repos/gate/**"}`, nil, sandbox.Request{URL: text}) {
			return
		}
		u, _ := url.Parse(text)
		if path := u.ResolveReference(&url.URL{Path: u.Path}).Path; !strings.EqualFold(strings.TrimSuffix(u.Hostname(), "."), "api.example.com") || !strings.HasPrefix(path+"/", "/v1/repos/gate/") {
			t.Errorf("%q is allowed", text)
		}
	})
}

func TestAddresses(t *testing.T) {
	const never, ifPrivate, always = 0, 1, 2
	for address, want := range map[string]int{
		publicAddress: always, "2606:2800:220:1::1": always, "::ffff:" + publicAddress: always,
		"127.0.0.1": ifPrivate, "::1": ifPrivate, "10.1.2.3": ifPrivate, "192.168.0.1": ifPrivate, "100.64.0.1": ifPrivate, "fd12::1": ifPrivate, "::ffff:10.0.0.1": ifPrivate,
		"169.254.169.254": never, "::ffff:169.254.169.254": never, "fe80::1": never, "fd00:ec2::254": never, "224.0.0.1": never, "ff02::1": never,
		"0.0.0.0": never, "::": never, "64:ff9b::a00:1": never, "2002:a00:1::": never,
	} {
		reached := 0
		for _, private := range []bool{false, true} {
			s, _ := session(t, (&nowhere{address: address}).network(), fmt.Sprintf(`{url: "https://a.example/", private: %t}`, private), nil)
			if _, err := s.Do(t.Context(), sandbox.Request{URL: "https://a.example/"}); errors.Is(err, errDialed) {
				reached++
			} else if _, ok := errors.AsType[*grant.Refusal](err); !ok {
				t.Errorf("%s gave %v", address, err)
			}
		}
		if reached != want {
			t.Errorf("%s is reached under %d of the two rules, want %d", address, reached, want)
		}
	}
	for host, want := range map[string]bool{"10.0.0.1": true, "[::1]": true, "localhost": true, "169.254.169.254": false} {
		if url := "http://" + host + "/"; allowed(t, `{url: "`+url+`"}`, nil, sandbox.Request{URL: url}) != want {
			t.Errorf("the literal %s: want %t", host, want)
		}
	}
}

func TestHeaders(t *testing.T) {
	for name, value := range map[string]string{
		"Host": "evil.test", "connection": "close", "Transfer-Encoding": "chunked", "Upgrade": "h2c", "Proxy-Authorization": "x",
		"X-HTTP-Method-Override": "DELETE", "X_HTTP_Method_Override": "DELETE", "X-Forwarded-Host": "evil.test", "X-A": "b\r\nX-B: c", "X-A\n": "b",
	} {
		if allowed(t, grants, nil, sandbox.Request{URL: "https://a.cdn.example.com/", Headers: map[string]string{name: value}}) {
			t.Errorf("%q is allowed", name)
		}
	}
}

func TestFields(t *testing.T) {
	const rule = `{url: "https://a.example/", methods: [POST], fields: {to: "{to}", cc: "{cc}", text: any, kind: mail, opts.count: "{count}", opts.list.0: "#{to}"}}`
	const valid = `"to":"a@x","kind":"mail","opts":{"count":2,"list":["#a@x"]}`
	const form, validForm = "application/x-www-form-urlencoded", "to=a%40x&kind=mail&opts.count=2&opts.list.0=%23a%40x"
	for _, c := range []struct {
		query, media, body string
		want               bool
	}{
		{"", "", `{` + valid + `}`, true},
		{"text=a&text=b", "application/json; charset=UTF-8", `{` + valid + `,"text":{"any":["thing"]}}`, true},
		{"", form, validForm, true},

		{validForm, "", "", false},
		{"to=a%40x", "", `{` + strings.Replace(valid, `"to":"a@x",`, ``, 1) + `}`, false},
		{"", form + "+json", `{` + valid + `,"text":"&bcc=b@x&"}`, false},
		{"", "", `{` + strings.Replace(valid, `"a@x"`, `"b@x"`, 1) + `}`, false},
		{"", "", `{` + strings.Replace(valid, `"a@x"`, `["a@x","b@x"]`, 1) + `}`, false},
		{"", "", `{` + strings.Replace(valid, `"#a@x"`, `"#a@x","#b@x"`, 1) + `}`, false},
		{"", "", `{` + strings.Replace(valid, `"to":"a@x",`, ``, 1) + `}`, false},
		{"", "", `{` + valid + `,"to":"a@x"}`, false},
		{"", "", `{` + valid + `,"To":"b@x"}`, false},
		{"", "", `{` + valid + `,"bcc":"b@x"}`, false},
		{"", "", `{` + valid + `,"cc":"b@x"}`, false},
		{"", "", `{"to":"a@x","kind":"mail","opts.count":2,"opts.list.0":"#a@x"}`, false},
		{"", "", `{` + valid + `} {"to":"b@x"}`, false},
		{"", "", `{` + valid, false},
		{"to=a%40x", "", `{` + valid + `}`, false},
		{"text=a;to=b%40x", "", `{` + valid + `}`, false},
		{"", form, validForm + "&to=b%40x", false},
		{"", form, `{` + valid + `}`, false},
		{"", "application/json; charset=utf-7", `{` + valid + `}`, false},
		{validForm, "multipart/form-data; boundary=x", "--x--", false},
	} {
		request := sandbox.Request{Method: "POST", URL: "https://a.example/?" + c.query, Headers: map[string]string{"Content-Type": c.media}, Body: []byte(c.body)}
		if allowed(t, rule, map[string]any{"to": "a@x", "count": "2"}, request) != c.want {
			t.Errorf("%+v", c)
		}
	}
	for _, c := range []struct {
		fields, method, query, body string
		want                        bool
	}{
		{`to: "{to}"`, "GET", "to=a", "", true},
		{`to: "{to}"`, "DELETE", "to=a", "", true},
		{`to: "{to}"`, "DELETE", "", `{"to":"a"}`, false},
		{`"body:to": "{to}"`, "DELETE", "", `{"to":"a"}`, true},
		{`"query:to": "{to}"`, "POST", "to=a", "", true},
		{`"query:to": "{to}"`, "POST", "", `{"to":"a"}`, false},
		{`"query:to": "{to}", to: any`, "POST", "to=b", `{"to":"a"}`, false},
	} {
		request := sandbox.Request{Method: c.method, URL: "https://a.example/?" + c.query, Body: []byte(c.body)}
		if allowed(t, `{url: "https://a.example/", methods: [GET, POST, DELETE], fields: {`+c.fields+`}}`, map[string]any{"to": "a"}, request) != c.want {
			t.Errorf("%+v", c)
		}
	}
	long := strings.Repeat("<", 60_000)
	for body, want := range map[string]bool{`{"to":"` + long + `"}`: true, `{"to":"` + long + `<"}`: false, `{}`: false} {
		request := sandbox.Request{Method: "POST", URL: "https://a.example/", Body: []byte(body)}
		if allowed(t, `{url: "https://a.example/", methods: POST, fields: {to: "{to}"}}`, map[string]any{"to": long}, request) != want {
			t.Errorf("a long value, with a body of %d bytes: want %t", len(body), want)
		}
	}
	if allowed(t, `{url: "https://a.example/", fields: {}}`, nil, sandbox.Request{URL: "https://a.example/?a=1"}) {
		t.Error("no fields allow a field")
	}
}

// served returns a session whose rules have UP for a server on loopback, and a function to make requests of it.
func served(t *testing.T, rules string, handler http.HandlerFunc) (*egress.Session, func(sandbox.Request) (sandbox.Response, error)) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s, _ := session(t, egress.SystemNetwork, strings.ReplaceAll(rules, "UP", server.URL), nil)
	return s, func(r sandbox.Request) (sandbox.Response, error) {
		r.URL = server.URL + r.URL
		return s.Do(t.Context(), r)
	}
}

func TestSecretsGoWhereTheRuleSays(t *testing.T) {
	for use, want := range map[string]string{
		`k`:                                   "Bearer " + key + "|mine|mine",
		`{name: k, header: x-api-key}`:        "mine|" + key + "|mine",
		`{name: k, format: "token {secret}"}`: "token " + key + "|mine|mine",
		`{name: k, query: key}`:               "mine|mine|" + key,
		`{name: k, basic: api}`:               "Basic " + base64.StdEncoding.EncodeToString([]byte("api:"+key)) + "|mine|mine",
	} {
		_, do := served(t, `{url: UP/, secret: `+use+`}`, func(w http.ResponseWriter, r *http.Request) {
			got := strings.Join(slices.Concat(r.Header["Authorization"], r.Header["X-Api-Key"], r.URL.Query()["key"]), "|")
			if got != want || r.Header.Get("Range") != "" || r.Header.Get("Accept-Encoding") != "gzip" {
				t.Errorf("%s: got %s, with %v", use, got, r.Header)
			}
			w.Header().Set("X-Echo", got)
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			fmt.Fprint(zipped, got, r.RequestURI)
		})
		response, err := do(sandbox.Request{URL: "/?key=mine", Headers: map[string]string{"authorization": "mine", "X-Api-Key": "mine", "Range": "bytes=0-3", "Accept-Encoding": "br"}})
		for _, echo := range []string{string(response.Body), response.Headers["x-echo"]} {
			if err != nil || !strings.Contains(echo, secret.Redacted) || strings.Contains(echo, "s3cret") {
				t.Errorf("%s: the guest sees %q, %v", use, echo, err)
			}
		}
	}
}

func TestEachRedirectIsANewRequest(t *testing.T) {
	var seen []string
	_, do := served(t, `{url: UP/go, methods: [GET, POST], secret: k, max: 20}, {url: UP/open}`, func(w http.ResponseWriter, r *http.Request) {
		seen = append(seen, fmt.Sprint(r.Method, r.URL.Path, len(r.Header["Authorization"]), r.Referer()))
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, strings.Replace(to, "SELF", r.RequestURI, 1), http.StatusFound)
		}
	})
	if _, err := do(sandbox.Request{Method: "POST", URL: "/go?to=/open", Body: []byte("x")}); err != nil || !slices.Equal(seen, []string{"POST/go1", "GET/open0"}) {
		t.Errorf("got %q, %v", seen, err)
	}
	if _, err := do(sandbox.Request{URL: "/go?to=/closed"}); err == nil || !strings.Contains(err.Error(), "/closed is refused") || len(seen) != 3 {
		t.Errorf("got %q, %v", seen, err)
	}
	if _, err := do(sandbox.Request{URL: "/go?to=SELF"}); err == nil || !strings.Contains(err.Error(), "too many redirects") {
		t.Errorf("got %v", err)
	}
}

func TestResponsesStopAtTheLimit(t *testing.T) {
	s, do := served(t, `{url: UP/*}`, func(w http.ResponseWriter, r *http.Request) {
		var body io.Writer = w
		switch r.URL.Path {
		case "/fits":
			_, _ = w.Write(make([]byte, 1<<16))
			return
		case "/brotli":
			w.Header().Set("Content-Encoding", "br")
			_, _ = w.Write([]byte("x"))
			return
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			body = gzip.NewWriter(w)
		}
		for range 1 << 12 {
			if _, err := body.Write(make([]byte, 1<<16)); err != nil {
				return
			}
		}
	})
	if response, err := do(sandbox.Request{URL: "/fits"}); err != nil || len(response.Body) != s.MaxBytes {
		t.Errorf("got %d bytes, %v", len(response.Body), err)
	}
	for _, path := range []string{"/endless", "/bomb"} {
		if _, err := do(sandbox.Request{URL: path}); err == nil || !strings.Contains(err.Error(), "limits.response") {
			t.Errorf("%s gave %v", path, err)
		}
	}
	if _, err := do(sandbox.Request{URL: "/brotli"}); err == nil {
		t.Error("a body that cannot be scrubbed was passed on")
	}
}

func TestAWriteIsNotResentOnAReusedConnection(t *testing.T) {
	for _, body := range []string{"", "x"} {
		var writes atomic.Int32
		s, do := served(t, `{url: UP/, methods: [GET, POST]}`, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && r.Header.Get("Idempotency-Key") == "k" {
				writes.Add(1)
				panic(http.ErrAbortHandler)
			}
		})
		var last *grant.Act
		s.Announce = func(act *grant.Act, _ []byte) error { last = act; return nil }
		if _, err := do(sandbox.Request{URL: "/"}); err != nil {
			t.Fatal(err)
		}
		_, err := do(sandbox.Request{Method: "POST", URL: "/", Headers: map[string]string{"Idempotency-Key": "k"}, Body: []byte(body)})
		if err == nil || writes.Load() != 1 || !last.Left() || last.Outcome != "" {
			t.Errorf("it was sent %d times: %v", writes.Load(), err)
		}
	}
}

// Over HTTP/2, Go resends a request that has no body after some resets of its stream.
func TestAWriteWithNoBodyGetsAConnectionOfItsOwn(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto, " ", r.Close) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	s, _ := sessionVia(t, egress.SystemNetwork, trusting(t, server), `{url: "`+server.URL+`/", methods: [POST], max: 2}`, nil)
	for body, want := range map[string]string{"x": "HTTP/2.0 false", "": "HTTP/1.1 true"} {
		if response, err := s.Do(t.Context(), sandbox.Request{Method: "POST", URL: server.URL, Body: []byte(body)}); string(response.Body) != want {
			t.Errorf("got %s, %v; want %s", response.Body, err, want)
		}
	}
}

func TestAProxyIsNotInherited(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	network := (&nowhere{address: publicAddress}).network()
	network.Dial = func(_ context.Context, _, address string) (net.Conn, error) { return nil, errors.New(address) }
	s, _ := session(t, network, grants, nil)
	if _, err := s.Do(t.Context(), sandbox.Request{URL: "https://a.cdn.example.com/"}); err == nil || err.Error() != publicAddress+":443" {
		t.Errorf("it dialed %v", err)
	}
}
