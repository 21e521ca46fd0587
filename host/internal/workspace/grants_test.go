package workspace_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func TestFaultsInGrants(t *testing.T) {
	shop := func(grants string) string { return "plugins:\n  shop: {" + grants + "}" }
	sql := func(database string) string { return shop("sql: {db: {" + database + "}}") }
	for settings, fix := range map[string]string{
		shop(`files: [{path: data, mount: data}]`):                                                 "starts with /",
		shop(`files: [{path: data, mount: "/{query}"}]`):                                           "a fixed path",
		shop(`files: [{path: ~/data, mount: /d}]`):                                                 "~ is not expanded",
		shop(`files: [{path: "data/{query}/..", mount: /d}]`):                                      "would undo it",
		shop(`files: [{path: "data/{qeury}", mount: /d}]`):                                         `did you mean "query"`,
		shop(`files: [{path: "data/{pin}", mount: /d}]`):                                           "writeOnly",
		shop(`files: [{path: data/a, mount: /d}]`):                                                 "is a file",
		shop(`files: [{path: data, mount: /d, tools: serch}]`):                                     `did you mean "search"`,
		sql(`dsn: "mysql://a/b"`):                                                                  "sqlite:inventory.db",
		sql(`dsn: "sqlite:a.db?mode=rwc"`):                                                         "nothing else",
		sql(`dsn: "sqlite:.toolgate/toolgate.db"`):                                                 "own state",
		sql(`dsn: "sqlite:a.db", rows: 0`):                                                         "above 0",
		sql(`dsn: "sqlite:a.db", statements: {a: ""}`):                                             "has no SQL",
		sql(`dsn: "sqlite:a.db", statements: {a: {sql: select 1, tools: serch}}`):                  `did you mean "search"`,
		sql(`dsn: "sqlite:a.db", statements: {a: {sql: select $1, params: "{b}"}}`):                `no argument "b"`,
		sql(`dsn: "sqlite:a.db", statements: {a: {sql: select $1, params: [{b}]}}`):                "in quotes",
		sql(`dsn: "sqlite:a.db", statements: {a: "select 1; select 2"}`):                           "more than one statement",
		sql(`dsn: "sqlite:a.db", statements: {a: "pragma user_version"}`):                          "not a SELECT",
		sql(`dsn: "sqlite:a.db", statements: {a: {sql: select 1, params: "{principal.id}"}}`):      "0 parameters in its SQL, and 1 in params",
		sql(`dsn: "postgres://u:hunter2@db/shop"`):                                                 "has a password",
		"limits:\u00a0\n  memory: 1GiB":                                                            "no-break space",
		shop(`state: on`):                                                                          "true, false or",
		shop(`limits: {memory: 2GiB}`):                                                             "more than half",
		"egress: {retries: 9}":                                                                     "at most 5",
		"tools: {search: {rate: 60}}":                                                              "60/min",
		"tools: {search: {labels: [Private]}}":                                                     "lower-case",
		"rates: [{per: user}]":                                                                     "limits nothing",
		"rates: [{rate: 1/s}]":                                                                     `no "per"`,
		"rates: [{per: user, rate: 1/s, tools: serch}]":                                            `did you mean "search"`,
		"rates: [{per: user, rate: 1/s, users: []}]":                                               "covers no call",
		"usage: {a-b: {window: 1d}}":                                                               "letters, digits and _",
		"usage: {a: {window: 1d, tools: gone}}":                                                    "no tool",
		"usage: {a: {window: 1d, sum: limit}}":                                                     "whose argument",
		"usage: {a: {window: 1d, sum: query, tools: search}}":                                      "not a number",
		"usage: {a: {window: 1d, sum: limt, tools: search}}":                                       `did you mean "limit"`,
		"ledger: {retain: 6m}":                                                                     "m is minutes",
		"oidc: {issuer: 'https://a.example'}":                                                      "set public_url",
		"public_url: https://b.example\noidc: {issuer: 'http://a.example'}":                        "only loopback",
		shop(`http: [{url: "https://a.example", capability: true}]`):                               "set public_url",
		shop(`http: [{url: "http://a.example", capability: true}]`):                                "in the clear",
		shop(`http: [{url: "https://a.example", capability: true, secret: a}]`):                    "in place of a secret",
		"egress: {ca: data/a}":                                                                     "has no certificate",
		"egress: {proxy: proxy:3128}":                                                              "not a proxy's URL",
		"egress: {no_proxy: a}":                                                                    "need a proxy",
		"egress: {proxy: 'http://u:hunter2@proxy'}":                                                "proxy_secret",
		"secrets: {a: {env: A, file: a}}":                                                          "two sources",
		"secrets: {a: {oauth: {token_url: 'http://a.example', client_id: a, client_secret: b}}}":   "only loopback",
		"secrets: {a: {oauth: {token_url: 'https://a.example', client_id: a, client_secret: a}}}":  "not itself",
		"secrets: {token: {env: T}}\n" + shop(`http: [{url: "https://a.example", secret: tokne}]`): `did you mean "token"`,
	} {
		_, err := load(t, files{"toolgate.yaml": settings, "data/a": "text"})
		if err == nil || !strings.HasPrefix(err.Error(), "toolgate.yaml:") || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\n got %v\nwant %s", settings, err, fix)
		}
	}
}

func TestWhatCanNeverBeMounted(t *testing.T) {
	const settings = `
egress: {}
secrets: {a: {file: keys/a}, b: {file: links/b}, c: {file: later/c}, d: {file: unmade/deep/d}, e: {file: "DIR/current/../shared/e"}, f: {file: f}}
plugins:
  shop:
    http: [{url: "https://a.example", fields: {q: {file: queries/q}}}]
    sql: {db: {dsn: "sqlite:db/shop.db"}}
    files: [{mount: /m, path: "PATH"}]`
	dir := testkit.Bare(t, files{
		"plugins/shop/plugin.yaml": manifest, "policies/entities.json": facts, "policies/team/a.txt": "", "elsewhere/rules/a.cedar": "",
		"keys/a": "a", "vault/b": "b", "hop/x": "", "links/x": "", "later/x": "", "queries/q": "", "db/shop.db": "", "data/x": "", "age/key": "",
		"releases/v1/x": "", "releases/shared/e": "", "releases/other/f": "",
	})
	t.Setenv("TOOLGATE_AGE_KEY_FILE", "age/key")
	for name, target := range map[string]string{"links/b": "../hop/b", "hop/b": "../vault/b", "policies/more": "../elsewhere/rules", "alias": "policies/team", "fine": "data", "current": "releases/v1", "f": "current/../other/f", "loop": "./loop"} {
		testkit.Must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	mount := func(path string) error {
		testkit.Write(t, dir, files{"toolgate.yaml": strings.NewReplacer("PATH", path, "DIR", dir).Replace(settings)})
		_, err := workspace.Load(dir)
		return err
	}
	for _, path := range []string{
		".", "..", "/", dir, "data/..", "{query}", "./{query}/x", ".toolgate", ".toolgate/cache", "plugins", "plugins/shop", "policies", "policies/team", "policies/new",
		"alias", "elsewhere", "elsewhere/rules", "keys", "links", "hop", "vault", "releases/shared", "releases/other", "later", "unmade", "unmade/deep", "queries", "db", "age", "/dev",
	} {
		if err := mount(path); err == nil || !strings.Contains(err.Error(), "can never be mounted") {
			t.Errorf("%s: got %v", path, err)
		}
	}
	for _, path := range []string{"data", "./data/", "data/{query}", "fine", "absent", "loop"} {
		if err := mount(path); err != nil {
			t.Errorf("%s: got %v", path, err)
		}
	}
	// On a first start, the state's folder is made only after the load.
	testkit.Must(t, os.RemoveAll(filepath.Join(dir, workspace.StateDir)))
	for _, path := range []string{".toolgate", ".toolgate/new"} {
		if err := mount(path); err == nil {
			t.Errorf("%s can be mounted", path)
		}
	}
}

func TestNeitherTheStoreNorTheKeyOfTLSCanBeGranted(t *testing.T) {
	for settings, want := range map[string]string{
		"store: postgres://u@db/d\nplugins: {shop: {sql: {own: {dsn: postgres://u@db/d, statements: {one: select 1}}}}}": "own store cannot be granted",
		"tls: {cert: cert, key: data/key}\nplugins: {shop: {files: [{path: data, mount: /data}]}}":                       "a file of tls",
	} {
		_, err := workspace.Load(testkit.Bare(t, files{"plugins/shop/plugin.yaml": manifest, "toolgate.yaml": settings, "data/key": ""}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
