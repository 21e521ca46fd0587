package host_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const permitAll = "permit (principal, action, resource);"

func tour(part string) api.Proposal { return proposal("tour", fmt.Sprintf(`{"text":%q}`, part)) }

func TestTheGoSDK(t *testing.T) {
	r := newRig(t, files{"policies/all.cedar": permitAll})
	call := func(part string) api.Result { return r.Call(t.Context(), staff, tour(part)) }

	r.want(call("caller"), "", `["u-1042","desk",["Tool::\"tour\""]]`)
	r.want(call("refused"), "", "true true GET https://a.example/ is refused")
	if missing := r.want(call("missing"), api.ToolFailed); missing.Kind != api.NotFound || missing.Message != "look it up: there is no such row" {
		t.Errorf("got %+v", missing)
	}
	r.want(r.call("fetch", `{"then":"panic"}`), api.ToolFailed, "panic: out of cheese (main.go:")
	if done := r.want(call("log"), "", `"done"`); done.Content != nil || strings.Contains(r.logged(), "not sent") {
		t.Errorf("got %+v, and the log %s", done, r.logged())
	}
	r.wantLogged(`level=WARN msg="the plugin says"`)
	r.wantLogged(`text="it is slow step=1 level=deep msg="a b""`)

	answer, err := r.session(staff).CallTool(t.Context(), &mcp.CallToolParams{Name: "tour", Arguments: tour("media").Input})
	testkit.Must(t, err)
	const want = `[{"type":"text","text":"a chart"},{"type":"image","mimeType":"image/png","data":"iVA="},{"type":"audio","mimeType":"audio/wav","data":"AQ=="},` +
		`{"type":"resource","resource":{"uri":"file:///a.txt","text":"a"}},{"type":"resource_link","uri":"file:///b.txt","name":"b"}]`
	got, _ := json.Marshal(answer.Content)
	if meta := fmt.Sprint(answer.Meta); !sameJSON(got, want) || strings.Contains(meta, "iVA=") {
		t.Errorf("got %s, with %s", got, meta)
	}

	keyed := tour("media")
	keyed.IdempotencyKey = "once"
	first, again := r.Call(t.Context(), staff, keyed), r.Call(t.Context(), staff, keyed)
	if !again.Replayed || len(again.Content) != 5 || string(again.Content[1].Data) != string(first.Content[1].Data) {
		t.Errorf("got %+v", again)
	}
}

func sameJSON(got []byte, want string) bool {
	var a, b any
	return json.Unmarshal(got, &a) == nil && json.Unmarshal([]byte(want), &b) == nil && fmt.Sprint(a) == fmt.Sprint(b)
}

func TestProgressLeavesOnlyAfterTheCallIsOnRecord(t *testing.T) {
	r := newRig(t, files{"policies/all.cedar": permitAll})
	var reports []api.Progress
	p := tour("progress")
	p.OnProgress = func(report api.Progress) {
		recorded := 0
		testkit.Must(t, ledger.List(r.node.Store, ledger.Filter{Fields: map[string]string{"tool": "tour", "stage": "capability"}}, func([]byte) error { recorded++; return nil }))
		if reports = append(reports, report); recorded != 1 {
			t.Errorf("%d capabilities are on record", recorded)
		}
	}
	r.wantStages(r.want(r.Call(t.Context(), staff, p), ""), "proposal decision capability execution")
	if got := fmt.Sprint(reports); got != "[{1 2 part 1} {2 2 part 2}]" {
		t.Errorf("got %s", got)
	}
}

func TestResultsOfAnMCPPlugin(t *testing.T) {
	const image = `{"type":"image","mimeType":"image/png","data":"AQ==","annotations":null}`
	cases := []struct {
		returned string
		code     api.Code
		has      string
		blocks   int
	}{
		{`{"content":[{"type":"text","text":"{}","mimeType":null}],"isError":null}`, "", `"{}"`, 0},
		{`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"},` + image + `]}`, "", `"a\nb"`, 3},
		{`{"content":[]}`, "", `""`, 0},
		{`{"content":[],"structuredContent":INPUT}`, "", `{"context":{"id":"1","_meta":{}},"request":{"name":"its.name","arguments":{}}}`, 0},
		{`{"content":[{"type":"text","text":"no such city"}],"isError":true}`, api.ToolFailed, "no such city", 0},
		{`{"content":[{"type":"text","text":"` + canary + `"}]}`, "", "[redacted]", 0},
		{`{"content":[{"type":"image","data":"?"}]}`, api.ToolFailed, `"/content/0/data" has the wrong form`, 0},
		{`{"content":[{"type":"script"}]}`, api.ToolFailed, "block 1", 0},
		{`{"content":[{"type":"image","mimeType":"a/b","data":"` + base64.StdEncoding.EncodeToString([]byte(canary)) + `"}]}`, api.ToolFailed, "one of the host's secrets", 0},
		{`{"answer":1}`, api.ToolFailed, "no content", 0},
		{"KEYRING", api.ToolFailed, "called get_keyring_secret of extism:host/user, which this host does not offer", 0},
	}
	workspace := files{"policies/all.cedar": permitAll}
	for i, c := range cases {
		workspace[fmt.Sprintf("plugins/p%d/plugin.yaml", i)] = fmt.Sprintf("{name: p%d, abi: mcp-v2, tools: [{name: t%[1]d, export: its.name}]}", i)
		workspace[fmt.Sprintf("plugins/p%d/plugin.wasm", i)] = string(testkit.Canned(t, map[string]string{"call_tool": c.returned}))
	}
	r := newRig(t, workspace)
	for i, c := range cases {
		if result := r.want(r.Call(t.Context(), staff, proposal(fmt.Sprint("t", i), "{}")), c.code, c.has); len(result.Content) != c.blocks {
			t.Errorf("%s gives %+v", c.returned, result)
		}
		r.want(r.call(fmt.Sprint("t", i), "{}"), c.code)
	}
}
