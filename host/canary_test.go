package host_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// Every secret here has this in it.
const canaryCore = "s3cret"

const canarySettings = `
secrets:
  mail_token: {file: mail_token}
  api: {oauth: {token_url: UPSTREAM/token, client_id: gate, client_secret: stored}}
plugins:
  probe:
    limits: {output: 64MiB}
    config: {key: {secret: stored}}
    http:
      - {url: UPSTREAM/header, secret: mail_token, methods: [GET, POST]}
      - {url: UPSTREAM/query, secret: {name: stored, query: key}}
      - {url: UPSTREAM/basic, secret: {name: stored, basic: gate}}
      - {url: UPSTREAM/oauth, secret: api}
      - {url: UPSTREAM/hangup, secret: {name: stored, query: key}}
    files: [{path: data, mount: /data, write: true}]
    sql: {shop: {dsn: "sqlite:shop.db", statements: {all: "select * from t", add: "insert into t values ($1)"}}}
    state: true
tools:
  notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}
`

func canaryRig(t *testing.T) *rig {
	r := probeRig(t, "", files{"data/env": "TOKEN=" + canary + "\nMORE=text\n", "data/named-stored-s3cret-value": ""})
	seedSQLite(t, r.path("shop.db"), "create table t (v text); insert into t values ('row with "+canary+"')")
	testkit.Must(t, r.node.Stored.Set("stored", "stored-s3cret-value"))
	r.restart(files{"toolgate.yaml": canarySettings})
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		given := request.Header.Get("Authorization") + " " + request.URL.RawQuery
		switch request.URL.Path {
		case "/token":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"issued-s3cret-token","token_type":"Bearer"}`)
		case "/hangup":
			// Go's error repeats a status line that it cannot read.
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "garbled-", request.URL.RawQuery, "\r\n\r\n")
			_ = conn.Close()
		default:
			quoted, _ := json.Marshal(given)
			w.Header().Set("X-Echo", given)
			w.Header().Set("X-"+request.URL.Query().Get("key"), "named")
			fmt.Fprint(w, "echo-marker ", given, string(quoted), url.QueryEscape(given))
		}
	})
	return r
}

func TestACanaryAppearsNowhere(t *testing.T) {
	r := canaryRig(t)
	everything := r.call("send", `{"lenient":true,"then":"dump",
		"requests":[{"url":"UPSTREAM/header"},{"url":"UPSTREAM/query"},{"url":"UPSTREAM/basic"},{"url":"UPSTREAM/oauth"},{"url":"UPSTREAM/hangup"}],
		"steps":[{"do":"config","a":"key"},{"do":"read","a":"/data/env"},{"do":"list","a":"/data"},{"do":"query","a":"shop","b":"all"}]}`)
	results := r.results(everything)
	memory, err := base64.StdEncoding.DecodeString(results[len(results)-1])
	testkit.Must(t, err)
	for i := range memory {
		memory[i] = ^memory[i]
	}
	// The dump has what came in, or finding nothing in it would show nothing.
	for _, text := range []string{"echo-marker Bearer [redacted]", "key=[redacted]", "garbled-key=[redacted]", "toolgate-placeholder-stored", "row with [redacted]", "named-[redacted]"} {
		if !bytes.Contains(memory, []byte(text)) {
			t.Errorf("the guest's memory lacks %q", text)
		}
	}

	noted := proposal("echo", `{"text":"hello"}`)
	noted.Notes = api.Notes{ID: canary, RunID: canary, Model: canary, Rationale: "use " + canary}
	// The probe drops the tilde, and so has a secret, as if a service had let one slip.
	slipped := strings.Replace(canary, "s3", "s~3", 1)
	places := map[string]string{"guest memory": string(memory), "results": fmt.Sprintf("%s", []any{
		results[:len(results)-1], bytes.Split(everything.Output, []byte(`"results"`))[0],
		r.want(r.call("say", `{"text":"`+canary+`"}`), api.InputInvalid, "one of the host's secrets"),
		r.want(r.call("say", `{"text":"\u0063`+canary[1:]+`"}`), api.InputInvalid),
		r.want(r.call("say", `{"`+canary+`":1}`), api.InputInvalid),
		r.want(r.Call(t.Context(), staff, proposal(canary, "{}")), api.ToolUnknown),
		r.want(r.Call(t.Context(), staff, noted), ""),
		r.want(r.writing(set("k", slipped)), api.EgressDenied, "host's secrets"),
		r.want(r.writing(step{Do: "write", A: "/data/out", B: slipped}), api.EgressDenied, "host's secrets"),
		r.want(r.writing(step{Do: "post", A: r.fill("UPSTREAM/header"), B: slipped}), api.EgressDenied, "host's secrets"),
		r.want(r.writing(step{Do: "post", A: r.fill("UPSTREAM/header?a=") + slipped}), api.EgressDenied, "host's secrets"),
		r.want(r.call("send", `{"requests":[{"url":"UPSTREAM/header","headers":{"X-A":"`+slipped+`"}}]}`), api.EgressDenied, "host's secrets"),
		r.want(r.writing(step{Do: "write", A: "/data/stored-s~3cret-value"}), api.EgressDenied, "host's secrets"),
		r.want(r.writing(change("add", slipped)), api.EgressDenied, "host's secrets"),
		r.want(r.reading(step{Do: "say", A: "said " + slipped}), "", "said [redacted]"),
		r.want(r.reading(step{Do: "fail", A: "failed " + slipped}), api.ToolFailed, "failed [redacted]"),
		// What only looks like a secret passes.
		r.want(r.call("say", `{"text":"9f86d081884c7d659a2feaa0c55ad015 sk-123e4567-e89b"}`), "", "9f86d081884c7d659a2feaa0c55ad015 sk-123e4567-e89b"),
		string(payloadOf(t, r.authorize(proposal("send", "{}")))),
	})}
	r.want(r.writing(set("k", "private-value")), "")
	r.wantLogged("said [redacted]")
	places["ledger"], places["log"] = fmt.Sprintf("%s", []any{r.records("")}), r.logged()

	// The test's database is in a folder beside the workspace.
	stored := 0
	testkit.Must(t, filepath.WalkDir(filepath.Dir(r.dir), func(name string, entry fs.DirEntry, err error) error {
		if planted := []string{r.path("mail_token"), r.path("shop.db"), r.path("data/env")}; err == nil && entry.Type().IsRegular() && !strings.Contains(fmt.Sprint(planted), name) {
			places[name] = testkit.ReadFile(t, name)
			stored += strings.Count(places[name], "age-encryption.org")
		}
		return err
	}))
	if stored == 0 && os.Getenv("TOOLGATE_TEST_POSTGRES") == "" {
		t.Error("the stored secret's file was not searched")
	}
	for place, content := range places {
		for _, form := range []string{canaryCore, base64.StdEncoding.EncodeToString([]byte("gate:stored-s3cret-value"))[8:28]} {
			if at := max(strings.Index(content, form), strings.Index(content, "S3cret")); at >= 0 {
				t.Errorf("a secret is in %s: %q", place, content[max(at-60, 0):min(at+60, len(content))])
			}
		}
	}
}

func TestASecretInAFileCannotBeReadInPieces(t *testing.T) {
	r := canaryRig(t)
	const start = len("TOKEN=")
	r.gives(r.reading(step{Do: "peek", A: "/data/env", N: start - 1}, step{Do: "peek", A: "/data/env", N: start + len(canary)}), "=|\n")
	for _, s := range []step{
		{Do: "peek", A: "/data/env", N: start}, {Do: "peek", A: "/data/env", N: start + len(canary) - 1},
		{Do: "poke", A: "/data/env", N: start + 1, B: "x"}, {Do: "truncate", A: "/data/env", N: start + len(canary) - 1},
	} {
		r.want(r.writing(s), api.EgressDenied, "host's secrets")
	}
	r.wantFile("data/env", "TOKEN="+canary+"\nMORE=text\n")
}

func TestOAuthClientCredentials(t *testing.T) {
	r := probeRig(t, "", nil)
	testkit.Must(t, r.node.Stored.Set("client", "client-s3cret"))
	r.restart(files{"toolgate.yaml": strings.Replace(settings, "secrets:\n",
		"secrets:\n  api: {oauth: {token_url: UPSTREAM/token, client_id: gate, client_secret: client, scopes: [a, b], params: {audience: shop}}}\n", 1) +
		"  probe: {http: [{url: UPSTREAM/api, secret: api}]}\n"})
	r.wantRequests(0)

	// The provider follows RFC 6749, section 4.4. r.mu guards these.
	issued, valid, down, lifetime := 0, "", false, 3600
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		user, password, _ := request.BasicAuth()
		switch {
		case request.URL.Path == "/api" && request.Header.Get("Authorization") != "Bearer "+valid:
			w.WriteHeader(http.StatusUnauthorized)
		case request.URL.Path == "/api":
		case down || user != "gate" || password != "client-s3cret":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client, as it gave us client-s3cret","error_description":"not client-s3cret"}`)
		default:
			issued++
			valid = fmt.Sprint("access-token-", issued)
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, valid, lifetime)
		}
	})
	const request = `{"requests":[{"url":"UPSTREAM/api"}]}`
	expect := func(status, tokens int) {
		t.Helper()
		r.want(r.call("fetch", request), "", fmt.Sprint(`"status":`, status))
		r.mu.Lock()
		defer r.mu.Unlock()
		if issued != tokens {
			t.Fatalf("%d tokens were issued, want %d", issued, tokens)
		}
	}
	provider := func(change func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		change()
	}
	together(8, func() { r.Call(t.Context(), staff, proposal("fetch", r.fill(request))) })
	expect(200, 1)
	if first := r.requests()[0]; first != "POST /token audience=shop&grant_type=client_credentials&scope=a+b" {
		t.Errorf("the provider got %s", first)
	}
	r.clock.Advance(59*time.Minute + time.Second)
	expect(200, 2)

	// A revoked token costs one request. A second 401 so soon is not believed.
	provider(func() { valid = "revoked" })
	expect(401, 2)
	expect(200, 3)
	provider(func() { valid = "revoked" })
	expect(401, 3)
	expect(401, 3)

	// However many 401s a plugin provokes, no token is forgotten while it is valid.
	provider(func() { lifetime = 1 << 20 })
	r.clock.Advance(time.Hour)
	expect(200, 4)
	for tokens := 4; tokens < 14; tokens++ {
		r.clock.Advance(3 * time.Hour)
		provider(func() { valid = "revoked" })
		expect(401, tokens)
		expect(200, tokens+1)
	}
	r.want(r.reading(step{Do: "say", A: "access-~token-4"}), "", "[redacted]")

	provider(func() { down = true })
	r.clock.Advance(300 * time.Hour)
	before := len(r.requests())
	r.want(r.call("fetch", request), api.SecretUnavailable, "api")
	if r.wantLogged("invalid_client"); strings.Contains(fmt.Sprint(r.requests()[before:]), "/api") || strings.Contains(r.logged(), "client-s") {
		t.Errorf("the service got %q, and the log is %s", r.requests()[before:], r.logged())
	}
}
