package workspace_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

type files = testkit.Files

const manifest = `name: shop
tools:
  - name: search
    effect: read
    input:
      type: object
      required: [query]
      properties: {query: {type: string}, limit: {type: integer}, pin: {type: string, writeOnly: true}}
`

const facts = `[
  {"uid": {"type": "User", "id": "u-1"}, "attrs": {"tenant": "acme", "level": 1}, "parents": [{"type": "Group", "id": "staff"}]},
  {"uid": {"type": "User", "id": "u-2"}, "attrs": {"tenant": "acme"}, "parents": []}
]`

func load(t *testing.T, changed files) (*workspace.Workspace, error) {
	all := files{"plugins/shop/plugin.yaml": manifest, "policies/entities.json": facts}
	maps.Copy(all, changed)
	return workspace.Load(testkit.Bare(t, all))
}

func rule(text string) files {
	return files{"toolgate.yaml": "plugins:\n  shop:\n    http:\n      - " + text}
}

func cedar(text string) files { return files{"policies/a.cedar": "// A comment.\n" + text} }

func TestAFaultHasItsFileLineAndFix(t *testing.T) {
	settings := func(text string) files { return files{"toolgate.yaml": text} }
	plugin := func(from, to string) files {
		return files{"plugins/shop/plugin.yaml": strings.Replace(manifest, from, to, 1)}
	}
	entities := func(from, to string) files {
		return files{"policies/entities.json": strings.Replace(facts, from, to, 1)}
	}
	const forbid = `forbid (principal, action, resource) `
	const domains = "tools: {search: {resource: {type: Domain, id: '{query}', as: email_domain, missing: empty}}}"
	for _, c := range []struct {
		files      files
		place, fix string
	}{
		{settings("listen: :1\nplugin: {}"), "toolgate.yaml:2:1", `unknown key "plugin"; did you mean "plugins"?`},
		{settings("plugins:\n  shop:\n    limits: {timout: 1s}"), "toolgate.yaml:3:14", `did you mean "timeout"?`},
		{settings("plugins:\n  shop:\n    limits: {timeout: 10}"), "toolgate.yaml:3:14", "as in 500ms"},
		{settings("plugins:\n  shop:\n    limits:\n      memory: 1,5GB"), "toolgate.yaml:4:7", "128MiB"},
		{settings("plugins:\n  shop: {snapshot: yes}"), "toolgate.yaml:2:10", "true or false"},
		{settings("plugins:\n\tshop: {}"), "toolgate.yaml:2:1", "spaces, not tabs"},
		{settings("listen: :1\nlisten: :2"), "toolgate.yaml:2:1", "merge the two"},
		{settings("listen: :1\n---\nlisten: :2"), "toolgate.yaml:3:", "second document"},
		{settings("listen: 7420"), "toolgate.yaml:1:1", "127.0.0.1:7420"},
		{settings("public_url: gate.example"), "toolgate.yaml:1:1", "https://"},
		{settings("# caf\xe9\nlisten: :1"), "toolgate.yaml:1:6", "save the file as UTF-8"},
		{settings("a: " + strings.Repeat("[", 100_000)), "toolgate.yaml:1:", "nested more than 64"},
		{settings("a: &a [*a, *a]"), "toolgate.yaml:1:", "aliases expanded"},
		{settings("secrets: {}\nplugins:\u00a0{}"), "toolgate.yaml:2:", "no-break space"},
		{settings("a: &a " + strings.Repeat("x", 20_000) + "\nb: [" + strings.Repeat("*a, ", 10_000) + "]"), "toolgate.yaml:2:", "aliases expanded"},
		{settings(strings.Repeat("k", 20_000) + ": [1, 2]"), "toolgate.yaml:1:1", "longer than 1024"},
		{settings(strings.Repeat("k: {a: [1]}\n", 20_000)), "toolgate.yaml:5001:1", "more than 5000 keys"},
		{files{"toolgate.yml": ""}, "toolgate.yml", "rename it to toolgate.yaml"},
		{settings("tools:\n  serach: {scope: s}"), "toolgate.yaml:2:3", `did you mean "search"?`},
		{settings("tools:\n  search:\n    scope:"), "toolgate.yaml:3:5", "has no value"},
		{settings("tools:\n  search: {name: write}"), "toolgate.yaml:2:12", "group of actions"},
		{settings("tools:\n  search:\n    resource:\n      type: T\n      id: {query}"), "toolgate.yaml:5:7", "in quotes"},
		{settings("tools:\n  search:\n    resource: {type: T, id: '{qeury}'}"), "toolgate.yaml:3:25", `did you mean "query"?`},
		{settings("tools:\n  search:\n    resource: {type: T, id: '{pin}'}"), "toolgate.yaml:3:25", "writeOnly"},
		{settings("tools:\n  search:\n    resource: {id: '{query}'}"), "toolgate.yaml:3:5", `has no "type"`},
		{settings("tools:\n  search:\n    resource: {type: T, id: x, as: email}"), "toolgate.yaml:3:32", "email_domain"},

		{rule("methods: [GET]"), "toolgate.yaml:4:9", `has no "url"`},
		{rule("{url: 'https://a.example/', methods: [post]}"), "toolgate.yaml:4:47", `did you mean "POST"?`},
		{rule("url: https://a.*.example/"), "toolgate.yaml:4:9", "only for the first label"},
		{rule("url: https://*a.example/"), "toolgate.yaml:4:9", "only for the first label"},
		{rule("url: https://a.example/**/x"), "toolgate.yaml:4:9", "** the last one"},
		{rule("url: https://a.example/x?y=1"), "toolgate.yaml:4:9", "with fields"},
		{rule("url: a.example/x"), "toolgate.yaml:4:9", "https://"},
		{rule("url: https://{query}/x"), "toolgate.yaml:4:9", "fixed domain"},
		{rule("url: https://a.example/{query"), "toolgate.yaml:4:9", "stray {"},
		{rule("url: https://a.example/{quer}"), "toolgate.yaml:4:9", `did you mean "query"?`},
		{rule("url: https://a.example/{principal.tennant}"), "toolgate.yaml:4:9", `did you mean "tenant"?`},
		{rule("{url: 'https://a.example/', fields: {q: {query}}}"), "toolgate.yaml:4:46", "in quotes"},
		{rule("{url: 'https://a.example/', fields: {q: {file: q.graphql}}}"), "toolgate.yaml:4:46", "q.graphql: no such file"},
		{rule("{url: 'https://a.example/', tools: [serch]}"), "toolgate.yaml:4:45", `did you mean "search"?`},
		{rule("{url: 'https://a.example/', secret: 'Bearer x'}"), "toolgate.yaml:4:37", "never its value"},
		{rule("{url: 'http://a.example/', secret: token}"), "toolgate.yaml:4:10", "use https"},
		{rule("{url: 'https://a.example/', secret: {name: t, format: Token}}"), "toolgate.yaml:4:55", "{secret}"},

		{plugin("effect: read", "effect: reed"), "plugins/shop/plugin.yaml:4:5", `did you mean "read"?`},
		{plugin("name: shop", "name: shops"), "plugins/shop/plugin.yaml:1:1", "make them the same"},
		{plugin("name: search", "name: shop.search"), "plugins/shop/plugin.yaml:3:5", "letters, digits, _ or -"},
		{files{"plugins/web/plugin.yaml": "name: web\ntools: [{name: search}]"}, "plugins/web/plugin.yaml:2:10", "web.search: {name: web_search}"},

		{cedar("permit (principal, action, resource)\npermit"), "policies/a.cedar:2:37", "no ; at its end"},
		{cedar(forbid + `when { context.input.qeury == "" };`), "policies/a.cedar:2:59", `did you mean "query"?`},
		{cedar(forbid + `when { context.input.limit > 1 };`), "policies/a.cedar:2:59", "has limit &&"},
		{cedar(forbid + `when { principal.level > 1 };`), "policies/a.cedar:2:55", `has level && ...", or give it to User::"u-2"`},
		{cedar(forbid + `when { principal.tenant > 1 };`), "policies/a.cedar:2:55", "Long"},
		{cedar(`forbid (principal in Gruop::"x", action, resource);`), "policies/a.cedar:2:22", `did you mean "Group"?`},
		{cedar(`forbid (principal, action == Action::"write", resource);`), "policies/a.cedar:2:38", `action in Action::"write"`},
		{cedar(`@warn("x") permit (principal, action, resource);`), "policies/a.cedar:2:1", "put it on a forbid"},
		{cedar(`@aknowledg("x") permit (principal, action, resource);`), "policies/a.cedar:2:1", "on a forbid"},
		{cedar(`@Escalation("x") permit (principal, action, resource);`), "policies/a.cedar:2:1", "looks like @escalate"},
		{cedar(`@warn("x") @defer ` + forbid + ";"), "policies/a.cedar:2:1", "two rules"},
		{cedar(`@escalate ` + forbid + ";"), "policies/a.cedar:2:1", `@escalate("security")`},
		{cedar(`@id("a") ` + forbid + ";\n" + `@id("a") ` + forbid + ";"), "policies/a.cedar:3:1", "its own @id"},
		{files{"policies/a.cedar.txt": ""}, "policies/a.cedar.txt", "remove the .txt"},

		{entities(`"parents": []}`, `"parents": []},`), "policies/entities.json:3:", "extra comma"},
		{files{"toolgate.yaml": domains, "policies/entities.json": `[{"uid": {"type": "Domain", "id": "Bad.Example."}, "attrs": {}, "parents": []}]`},
			"policies/entities.json:1:2", `write it as "bad.example"`},
		{files{"toolgate.yaml": domains, "policies/a.cedar": `forbid (principal, action, resource == Domain::"Bad.example");`},
			"policies/a.cedar:1:48", `write it as "bad.example"`},
		{files{"toolgate.yaml": "tools: {search: {resource: {type: Usre, id: x}}}"}, "toolgate.yaml:1:29", "write User"},
		{files{"toolgate.yaml": domains, "policies/a.cedar": `forbid (principal, action, resource == Tool::"search");`}, "policies/a.cedar:1:46", `action == Action::"search"`},
		{cedar("permit (principal, action, resource)"), "policies/a.cedar:2:", "the file ends where Cedar needs ;"},
		{entities(`"u-2"`, `"u-1"`), "policies/entities.json:3:3", "merge the two"},
		{entities(`"parents": []`, `"parent": []`), "policies/entities.json:3:3", `did you mean "parents"?`},
		{entities(`{"tenant": "acme"}`, `{"tenant": 7}`), "policies/entities.json:3:3", "one type in every User"},
		{entities(`"level": 1`, `"level": 1.5`), "policies/entities.json:2:3", `"decimal"`},
		{entities(`"type": "User", "id": "u-2"`, `"type": "Action", "id": "search"`), "policies/entities.json:3:3", "come from the plugins"},
		{files{"policies/a.cedarschema": "entity Group;\nentity User in Group { tenant: String, level: Long };"}, "policies/entities.json:3:3", "level"},
		{files{"policies/a.cedarschema": "entity Group;\nentity User {{"}, "policies/a.cedarschema:2:", "not valid Cedar"},
	} {
		_, err := load(t, c.files)
		if err == nil || !strings.HasPrefix(err.Error(), c.place) || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("%.200q\n got %v\nwant %s ... %s", c.files, err, c.place, c.fix)
		}
	}
}

func TestWhatIsSafeToRunWithOnlyWarns(t *testing.T) {
	other := func(input string) files {
		return files{"plugins/web/plugin.yaml": "name: web\ntools:\n  - name: odd\n    input: " + input}
	}
	bomb := "{type: object, $ref: '#/$defs/a0', $defs: {a40: {}"
	for i := range 40 {
		bomb += fmt.Sprintf(", a%d: {allOf: [{$ref: '#/$defs/a%d'}, {$ref: '#/$defs/a%[2]d'}]}", i, i+1)
	}
	for warning, changed := range map[string]files{
		`names Action::"gone"`:      cedar(`forbid (principal, action == Action::"gone", resource is Gone) when { context.input.x };`),
		`did you mean "search"?`:    cedar(`permit (principal, action in [Action::"search", Action::"serch"], resource);`),
		`names Action::"old"`:       cedar(`permit (principal, action, resource) when { action != Action::"old" };`),
		"never matches":             cedar(`forbid (principal, action, resource is Group);`),
		"did you mean @escalate?":   cedar(`@esclate("x") forbid (principal, action, resource);`),
		`there is no plugin "old"`:  {"toolgate.yaml": "plugins: {old: {snapshot: true}}\ntools: {retired: {scope: s}}"},
		"toolgate build draft":      {"plugins/draft/main.go": "package main"},
		"array without items":       other("{type: object, properties: {list: {type: array}}}"),
		"refuse oneOf":              other("{type: object, oneOf: [{}]}"),
		`did you mean "writeOnly"?`: other("{type: object, properties: {a: {anyOf: [{writeonly: true}]}}}"),
		`did you mean "required"?`:  other("{type: object, requird: [a], properties: {a: {}}}"),
		`requires "b"`:              other("{type: object, required: [b], properties: {a: {}}}"),
		`did you mean "email"?`:     {"plugins/shop/plugin.yaml": strings.Replace(manifest, "writeOnly: true", "format: emial, x-enum: 1, example: a, nullable: true", 1)},
		`did you mean "staff"?`:     cedar(`@escalate("staf") forbid (principal, action, resource);`),
		`"type: object"`:            other("{type: string}"),
		"only to its own parts":     other("{type: object, properties: {a: {$ref: 'file:///never/opened.json'}}}"),
		"plugin.yaml:4:44":          other("{type: object, properties: {a: {type: strnig}}}"),
		"an exponent beyond":        other("{type: object, properties: {a: {maximum: 1e9999999}}}"),
		"expands to more than":      other(bomb + "}}"),
	} {
		w, err := load(t, changed)
		if err != nil {
			t.Errorf("%s: %v", warning, err)
		} else if names := slices.Collect(maps.Keys(w.Tools)); !strings.Contains(fmt.Sprint(w.Warnings), warning) || !slices.Equal(names, []string{"search"}) {
			t.Errorf("got tools %v and warnings %v, want %q", names, w.Warnings, warning)
		}
	}
}

func TestLongListsAreWithinTheLimits(t *testing.T) {
	for _, item := range []string{"    - url: https://a.example/\n      methods: [GET]\n", "      - {url: 'https://a.example/', fields: {a: any}}\n"} {
		_, err := load(t, files{"toolgate.yaml": "plugins:\n  shop:\n    http:\n" + strings.Repeat(item, 6000)})
		testkit.Must(t, err)
	}
}

func TestARenameSettlesAClash(t *testing.T) {
	w, err := load(t, files{
		"plugins/web/plugin.yaml": "name: web\ntools: [{name: search}]",
		"toolgate.yaml":           "tools:\n  web.search: {name: web_search}\n  web_search: {scope: web}\n  search: {effect: destructive}",
	})
	testkit.Must(t, err)
	shop, web := w.Tools["search"], w.Tools["web_search"]
	export, _ := web.Request(nil)
	if shop.Effect != api.Destructive || shop.Scope != "" || export != "search" || web.Scope != "web" || web.Effect != api.Write || w.Warnings != nil {
		t.Errorf("got %+v and %+v, with %v", shop.Tool, web.Tool, w.Warnings)
	}
}

func TestAnEmptyGrantGrantsNothing(t *testing.T) {
	for text, want := range map[string]bool{
		"url: https://a.example/":                                 true,
		"{url: 'https://a.example/', methods: []}":                false,
		"{url: 'https://a.example/', tools: []}":                  false,
		"url: https://a.example/\n        tools:":                 false,
		"{url: 'https://a.example/', methods: POST}":              false,
		"{url: 'https://a.example/', methods: POST, read: true }": true,
	} {
		w, err := load(t, rule(text))
		if testkit.Must(t, err); w.Tools["search"].Egress != want {
			t.Errorf("%s: egress is %t", text, !want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := files{
		"plugins/shop/plugin.yaml": manifest,
		"policies/entities.json":   facts,
		"policies/zoë's rules/A.CEDAR": "@reason(\"Não\")\nforbid (principal, action, resource)\n" +
			"when { principal.tenant == \"é\" };\n",
		"toolgate.yaml": "---\nplugins:\n  gone: &base\n    limits: {timeout: 3 s}\n  shop:\n    <<: *base\n    config:\n      zip: 01234\n      version: 1.10\n      note: |\n        a\n        b\n",
	}
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	var digests []string
	for name, save := range map[string]func(string) string{
		"clean":  func(text string) string { return text },
		"BOM":    func(text string) string { return "\ufeff" + text },
		"CRLF":   func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"CR":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"UTF-16": utf16,
	} {
		saved := files{"policies/.#a.cedar": "junk", "policies/a.cedar~": "junk", "plugins/.DS_Store": "junk"}
		for file, text := range clean {
			saved[file] = save(text)
		}
		w, err := workspace.Load(testkit.Bare(t, saved))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		plugin, err := w.Plugins[0].Runnable()
		testkit.Must(t, err)
		if want := map[string]string{"zip": "01234", "version": "1.10", "note": "a\nb\n"}; !maps.Equal(plugin.Config, want) || plugin.Limits.Timeout != 3*time.Second {
			t.Errorf("%s: got %+v", name, plugin)
		}
		if w.Policy.Could(api.Caller{User: "u-1"}, "search", w.Policy.Facts) || len(w.Policy.Facts) != 2 {
			t.Errorf("%s: the policies or facts are misread", name)
		}
		digests = append(digests, w.Policy.Digest)
	}
	empty, err := load(t, nil)
	if testkit.Must(t, err); len(slices.Compact(digests)) != 1 || digests[0] == empty.Policy.Digest {
		t.Errorf("the policies' digests are %v", digests)
	}
}

func TestAModuleThatChangesAfterLoadIsRefused(t *testing.T) {
	dir := testkit.Bare(t, files{"plugins/shop/plugin.yaml": manifest, "plugins/shop/plugin.wasm": "one"})
	w, err := workspace.Load(dir)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "plugins/shop/plugin.wasm"), []byte("another"), 0o600))
	if _, err := w.Plugins[0].Module(); err == nil || !strings.Contains(err.Error(), "reload") {
		t.Errorf("got %v", err)
	}
}
