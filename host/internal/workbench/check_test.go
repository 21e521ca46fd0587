package workbench_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workbench"
)

const cookbook = "../../../policies/cookbook"

// withCookbook returns a copy of it, with files written over that.
func withCookbook(t testing.TB, files testkit.Files) string {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(cookbook)))
	testkit.Write(t, dir, files)
	return dir
}

func findings(t *testing.T, files testkit.Files) string {
	_, found := workbench.Check(withCookbook(t, files), "")
	var all []string
	for _, f := range found {
		all = append(all, fmt.Sprintf("%s at %.12s: %s", f.Severity, string([]rune(f.Excerpt)[f.Caret:]), f.Message))
	}
	return strings.Join(all, "\n")
}

const moreTools = `
name: more
tools:
  - {name: wipe, effect: destructive}
  - {name: search, input: {type: object, required: [kind], properties: {kind: {enum: [people, places]}, limit: {type: integer}, region: {type: string},
      force: {type: boolean}, page: {type: object, properties: {size: {type: integer}}}, tags: {type: object, additionalProperties: {type: string}}}}}
`

func TestCheck(t *testing.T) {
	const (
		permit   = `permit (principal in Group::"staff", action == Action::"search", resource) `
		search   = `forbid (principal, action == Action::"search", resource) `
		document = `forbid (principal, action == Action::"document_read", resource) `
		over9    = `when { context.input has limit && context.input.limit > 9 };`
	)
	for rule, want := range map[string]string{
		// What Cedar finds.
		document + `when { resource.levl == 1 };`: `error at levl == 1 };: .*did you mean "level"`,
		"@reason(\"é level\") // level\n" + document + `when { resource.level > 1 && resource.level == "x" };`: `error at level == "x"`,
		search + `when { context.input.limit > 1 };`:                                                           `error at limit > 1 };: .*test for it first`,
		search + `when { true }`:                                         `error .*the file ends`,
		search + "when {\u00a0true };":                                   `no-break space`,
		`@doc("d") @id("own-tenant-only") ` + search + ";":               `error at @id.*give each its own`,
		search + "when { true }\n@id(\"b\") " + search + ";":             `error at : .*this rule has no ;`,
		search + `when { context.input.kind = "people" };`:               `error at = "people" }: .*compare with ==`,
		search + `when { context.input.kind == 'people' };`:              `error at 'people' };: .*double quotes`,
		search + `when { context.input.kind == people };`:                `error at people };: .*as in "people"`,
		search + `when { true and false };`:                              `error at and false };: .*write &&`,
		search + `when { input.limit > 1 };`:                             `error at input.limit : .*write context.input`,
		search + `when { context.input.limit > 5.00 };`:                  `error at 00 };: .*decimal`,
		search + `when { context.input.kind.endsWith("x") };`:            `error at endsWith.*like "\*suffix"`,
		search + `@warn("x") when { true };`:                             `error at @warn.*goes before`,
		search + `; @warn("x")`:                                          `put that before its rule`,
		`@escalate(security) ` + search + ";":                            `error at security\) fo: .*as in "security"`,
		search + `when { 1 == `:                                          `ends in the middle`,
		search + `when { context.input.kind == “people” };`:              `not “ or ”`,
		search + `/* “c” */ ` + search + ";":                             `error at  /\* .*no ; at its end$`,
		`# note`:                                                         `starts with //`,
		`forbid (principal, action == "search", resource);`:              `as in Action::"search"`,
		`forbid (principal in [Group::"a"], action, resource);`:          `only action takes a list`,
		search + `when { context.input.kind in ["people"] };`:            `.contains\(x\)`,
		search + `when { context.agent == "a" };`:                        `Agent::"name"`,
		search + `when { context.local.hour > 1 };`:                      `error at hour > 1 };: .*date, time, weekday`,
		`forbid (principal, action, resource) when { context.nothing };`: `^[^\n]*not found[^\n]*$`,
		" ": `has no rule`,
		// Names.
		search + `when { principal == Group::"staff" };`:                                             `never equal; for a member, write "in"`,
		search + `when { context.labels.contains("pii") };`:                                          `"pii", which nothing has`,
		search + `when { context.local.date == "25.12.2030" };`:                                      `as in "2030-12-25"`,
		`forbid (principal == User::"clerck", action, resource);`:                                    `did you mean "clerk"`,
		search + `when { context.agent == Agent::"planner" || context.agent == Agent::"plannner" };`: `did you mean "planner"`,
		document + `when { resource has levl && resource.levl > 1 };`:                                `warning at levl && reso: .*resource never has "levl"; did you mean "level"`,
		document + `when { principal has suspended };`:                                               `declare it in a .cedarschema`,
		document + `when { context has lables };`:                                                    `did you mean "labels"`,
		search + `when { context.input has page.sise };`:                                             `context.input.page never has "sise"; did you mean "size"`,
		`forbid (principal in Group::"finanse", action, resource);`:                                  `warning at "finanse", a: .*did you mean "finance"`,
		search + `unless { principal in [Group::"staff", Group::"board"] };`:                         `warning at "board"] };: .*add it to entities.json`,
		`forbid (principal == User::"acountant", action, resource);`:                                 `did you mean "accountant"`,
		`forbid (principal, action, resource == Document::"mergre");`:                                `did you mean "merger"`,
		`forbid (principal, action, resource == Tool::"serch");`:                                     `did you mean "search"`,
		`forbid (principal, action == Action::"serch", resource);`:                                   `warning at "serch", res: .*did you mean "search"`,
		search + `when { context.agent == Agent::"reseacher" };`:                                     `did you mean "researcher"`,
		`@escalate("securty") ` + search + ";":                                                       `warning at @escalate.*did you mean "security"`,
		`@id("a") @reson("x") ` + search + ";":                                                       `warning at @reson.*did you mean "reason"`,
		`@owner("x") ` + search + ";":                                                                `@owner means nothing`,
		search + `when { context.input.kind == "person" };`:                                          `warning at "person" };: .*is never "person" in this workspace; use one of: people, places`,
		search + `when { ["Saturday"].contains(context.local.weekday) };`:                            `did you mean "saturday"`,
		search + `when { principal has tenant && principal.tenant == "initech" };`:                   ``,
		search + `when { principal has tenant && principal.tenant == "Globex" };`:                    `did you mean "globex"`,
		// Rules that can never match.
		search + `when { context.input.kind == "people" && context.input.kind == "places" };`:             `warning at kind == "pla: .*can never match`,
		search + `when { context.local.time < duration("9h") && context.local.time >= duration("17h") };`: `can never match`,
		document + `when { resource.level > 1 && 2 > resource.level };`:                                   `can never match`,
		document + `when { resource.level >= 1 } unless { resource.level > 0 };`:                          `can never match`,
		search + `when { context.input has force } unless { context.input has force };`:                   `can never match`,
		search + `when { context.input.kind == "people" && context.egress };`:                             `warning at egress };: .*context.egress is false for each of its tools`,
		search + `when { action in Action::"read" };`:                                                     `can never match`,
		search + `when { false };`: `can never match`,
		`forbid (principal == User::"clerk", action, resource) when { principal == User::"guest" };`: `can never match`,
		`forbid (principal, action == Action::"search", resource is Record);`:                        `never matches`,
		// Limits that absence avoids.
		search + over9: `warning at limit > 9 };: a call of search that leaves out "limit"`,
		search + `when { context.input has page.size && context.input.page.size > 9 };`:                                            `leaves out "page.size".*has page.size &&`,
		search + `when { context.input has region && context.input.region != "eu" };`:                                              `leaves out "region"`,
		search + `when { context.input has region } unless { context.input has region && ["eu"].contains(context.input.region) };`: `leaves out "region"`,
		permit + `when { if context.input has limit then context.input.limit <= 9 else true };`:                                    `leaves out "limit"`,
		permit + `unless { context.input has limit && context.input.limit > 9 };`:                                                  `leaves out "limit"`,
		search + over9 + `@warn("w") ` + search + `unless { context.input has limit };`:                                            `leaves out "limit"`,
		search + `when { context.input has limit && context.input.limit > 9 || context.input.kind == "people" };`:                  `leaves out "limit"`,
		search + over9 + `forbid (principal == User::"clerk", action, resource) unless { context.input has limit };`:               `leaves out "limit"`,
		// Tools.
		`permit (principal, action == Action::"wipe", resource);`: `note .*opens wipe, which is destructive, to everybody.*escalate`,
		search + ";": `note .*nobody may call search`,
		// What is sound.
		`@nocheck("absent means 5") ` + search + over9:                                            ``,
		search + over9 + search + `unless { context.input has limit };`:                           ``,
		search + `unless { context.input has limit && context.input.limit <= 9 };`:                ``,
		search + `when { context.input has force && context.input.force };`:                       ``,
		search + `when { context.input has region && context.input.region == "cn" };`:             ``,
		search + `when { context.input has tags.anything };`:                                      ``,
		permit + `when { context.input has limit && context.input.limit <= 9 };`:                  ``,
		document + `when { resource.level >= 1 && resource.level <= 1 };`:                         ``,
		document + `when { resource.level != 1 && resource.level != 2 };`:                         ``,
		`forbid (principal, action, resource) when { resource has level && resource.level > 7 };`: ``,
		`forbid (principal, action, resource) when { context.input has ids };`:                    ``,
		`forbid (principal == User::"somebody-else", action, resource);`:                          ``,
	} {
		base := permit + `; permit (principal in Group::"staff", action == Action::"wipe", resource);`
		got := findings(t, testkit.Files{"plugins/more/plugin.yaml": moreTools, "policies/base.cedar": base, "policies/new.cedar": rule})
		if !regexp.MustCompile(want).MatchString(got) || want == "" && got != "" {
			t.Errorf("%s\n got %s\nwant %s", rule, got, want)
		}
	}
}

func TestCheckKnowsWhereElseNamesComeFrom(t *testing.T) {
	const rule = `permit (principal in Group::"board", action in Action::"plugin:more", resource);`
	settings := testkit.ReadFile(t, cookbook+"/toolgate.yaml") + "public_url: https://a.example\noidc: {issuer: 'https://b.example'"
	for oidc, want := range map[string]bool{"}": false, ", groups: {g1: board}}": false, ", groups: {g1: staff}}": true} {
		got := findings(t, testkit.Files{"plugins/more/plugin.yaml": moreTools, "policies/new.cedar": rule, "toolgate.yaml": settings + oidc})
		if strings.Contains(got, `Group::"board"`) != want || strings.Contains(got, "nobody may call wipe") != want {
			t.Errorf("with %s: got %s", oidc, got)
		}
	}
}

func TestCheckQuotesNoSetting(t *testing.T) {
	if got := findings(t, testkit.Files{"toolgate.yaml": "stor: postgres://me:hunter2@db/a"}); !strings.Contains(got, `"store"`) || strings.Contains(got, "stor:") {
		t.Error(got)
	}
}

func TestAPathIsTestedAsItsResource(t *testing.T) {
	const forbid = `forbid (principal, action == Action::"files_read", resource) when `
	for rule, want := range map[string]string{
		forbid + `{ context.input.path like "/hr/*" };`: "as the caller spelled it",
		forbid + `{ resource == Path::"/hr/*" };`:       "* is plain text",
	} {
		if _, found := workbench.Check(testkit.Shipped(t, testkit.Files{"policies/new.cedar": rule}), ""); !strings.Contains(fmt.Sprint(found), want) {
			t.Errorf("%s: got %v", rule, found)
		}
	}
	dir := testkit.Shipped(t, testkit.Files{
		"policies/new.cedar": `@id("hr") forbid (principal, action, resource in Path::"/hr");
			@id("pay") @warn("w") forbid (principal, action, resource) when { context.labels.contains("payroll") };`,
		"policies/more/entities.json": `[{"uid": {"type": "Path", "id": "/pay"}, "attrs": {"labels": ["payroll"]}, "parents": []}]`,
		"a.yaml":                      `{users: u-1042, calls: { a: {tool: files_read, input: {path: "notes/../hr/a/b"}}, b: {tool: files_list, input: {path: /hr/}}, c: {tool: files_read, input: {path: /hrx/a}}, d: {tool: files_read, input: {path: /pay/a}}}, expect: [{calls: c, outcome: allow}, {calls: d, outcome: warn}]}`,
	})
	if run, err := runSuites(t, dir, "a.yaml"); err != nil || run.Failed > 0 {
		t.Errorf("got %+v, %v", run, err)
	}
}
