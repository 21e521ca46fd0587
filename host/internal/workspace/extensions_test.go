package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func TestFaultsInExtensions(t *testing.T) {
	const program = "#!/bin/sh\n"
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(program)))
	one := func(keys string) string { return "extensions:\n  e: {" + keys + "}\n" }
	shipped := func(use, config string) string { return one("use: " + use + ", config: {" + config + "}") }
	const login, query = `address: "https://v.example", token: {secret: t}`, `{query: "select id from t where id = $1"}`
	vault, own := shipped("vault", login), "path: ext/e, sha256: "+digest
	mount := func(path string) string { return "plugins: {shop: {files: [{mount: /m, path: " + path + "}]}}" }
	for settings, fix := range map[string]string{
		one(""):                                  "one of use",
		one("use: valt"):                         `did you mean "vault"`,
		one("use: http, sha256: a"):              "go with path",
		one("path: ext/e"):                       "sha256: " + digest,
		one("path: ext/e, sha256: abc"):          "sha256: " + digest,
		one("path: ext/none"):                    "no such file",
		one("path: ext"):                         "not an executable file",
		one(own + `, env: {"A=B": c}`):           "cannot be set",
		one(own) + "facts: [e]":                  "types: [Document]",
		one(own) + "sinks: [e, e]":               "listed twice",
		one(own) + "sinks: [f]":                  "not under extensions",
		one(own) + mount("ext"):                  "a file of extension e",
		one(own+", types: [Doc]") + "sinks: [e]": "add e to facts",
		one(own+", types: [Dog]") + "facts: [e]": "no .cedarschema in policies declares Dog",

		one(own+", types: [Doc]") + "  f: {" + own + ", types: [Doc]}\nfacts: [e, f]": "a type has one resolver",

		vault + "facts: [e]":                                       "is a secret provider, and not a fact resolver",
		vault + `secrets: {a: {extension: e, key: a}}`:             "toolgate/mail#token",
		vault + `secrets: {a: {extension: e, key: "../a#b"}}`:      "toolgate/mail#token",
		vault + `secrets: {a: {extension: e, key: "a#b", env: A}}`: "two sources",
		vault + `secrets: {a: {env: A, cache: 1m}}`:                "go with extension",
		vault + `secrets: {t: {extension: e, key: "a#b"}}`:         "(t needs t)",
		vault + `secrets: {a: {extension: e, key: "a#b"}, t: {oauth: {token_url: "https://a.example", client_id: a, client_secret: a}}}`: "(a needs t needs a)",

		one("use: vault, config: [a]"):                                       "keys with values",
		shipped("vault", login+", namspace: a"):                              `did you mean "namespace"`,
		shipped("vault", login+", kv: two"):                                  "a whole number",
		shipped("vault", login+", mount: 1"):                                 "takes text",
		shipped("vault", `address: "https://v.example"`):                     "one of token and approle",
		shipped("vault", `address: "http://v.example", token: {secret: t}`):  "only loopback",
		shipped("vault", `address: "https://v.example", token: hunter2`):     "{secret: NAME}",
		shipped("http", `url: "https://u:hunter2@c.example"`):                "no user or password",
		shipped("http", `url: "https://c.example", header: X`):               "need a token",
		shipped("http", `url: "https://c.example", ca: db/ca`) + mount("db"): "a file of extension e",

		shipped("http", `url: "https://c.example", ca: {secret: c}`):                                          "the file's path here",
		shipped("sql", `dsn: {secret: d}, types: {Doc: {query: "$1", as: {a: string}}}`) + "facts: [e]":       `did you mean "String"`,
		shipped("sql", `dsn: {secret: d}, types: {Doc: {query: "$1", parents: {Grup: "$1"}}}`) + "facts: [e]": `did you mean "Group"`,
		shipped("sql", `dsn: "sqlite:a.db"`):                                                                  "a query for each type",
		shipped("sql", `dsn: "mysql://a/b", types: {Doc: `+query+`}`):                                         "sqlite:inventory.db",
		shipped("sql", `dsn: "postgres://u:hunter2@d/b", types: {Doc: `+query+`}`):                            "has a password",
		shipped("sql", `dsn: {secret: d}, types: {Doc: {query: select 1}}`):                                   "$1",
		shipped("sql", `dsn: {secret: d}, types: {Doc: {qeury: select 1}}`):                                   `did you mean "query"`,
		shipped("sql", `dsn: {secret: d}, types: {Dog: `+query+`}`) + "facts: [e]":                            "declares Dog",
		shipped("sql", `dsn: "sqlite:db/a.db", types: {Doc: `+query+`}`) + mount("db"):                        "a file of extension e",
	} {
		dir := testkit.Bare(t, files{
			"toolgate.yaml": settings, "ext/e": program, "db/a.db": "", "policies/a.cedarschema": "entity Doc;",
			"plugins/shop/plugin.yaml": "{name: shop, version: 1.0.0, tools: [{name: search, description: Search., input: {type: object}}]}",
		})
		testkit.Must(t, os.Chmod(filepath.Join(dir, "ext/e"), 0o700))
		_, err := workspace.Load(dir)
		if got := fmt.Sprint(err); !regexp.MustCompile(`^toolgate.yaml:[2-9]:`).MatchString(got) || !strings.Contains(got, fix) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\n got %v\nwant %s", settings, err, fix)
		}
	}
}
