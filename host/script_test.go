package host_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func scriptRig(t testing.TB, grants string) *rig {
	workspace := testkit.Script(t)
	workspace["policies/all.cedar"], workspace["shared/a.txt"], workspace["empty.db"] = permitAll, "é", ""
	workspace["toolgate.yaml"] = settings + "  script:\n" + grants
	return openRig(t, workspace)
}

func (r *rig) js(tool, code string) api.Result {
	input, _ := json.Marshal(map[string]string{"code": r.fill(code)})
	return r.Call(r.t.Context(), staff, api.Proposal{Tool: tool, Input: input})
}

func TestTheJavaScriptRuntime(t *testing.T) {
	t.Parallel()
	r := scriptRig(t, `
    config: {greeting: hello}
    limits: {timeout: 20s}
    state: true
    files: [{path: shared, mount: /shared, write: true}]
    sql: {db: {dsn: "sqlite:empty.db", statements: {pair: "select ? as a, hex(?) as b", huge: "select 9007199254740993 as id"}}}
    http: [{url: "UPSTREAM/**", methods: [GET, POST], secret: mail_token}]`)
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Seen", request.Method+" "+request.URL.RawQuery+" "+request.Header.Get("Content-Type"))
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, request.Body)
	})
	const caught = "try { %s } catch (e) { return [e.kind, e.message] }"
	for _, c := range [][2]string{
		{`return "plain \0 é 😀 \ud800".slice(0, -2)`, `"plain \u0000 é 😀"`},
		{`return`, `null`},
		{`return {t: "ab😀".slice(0, 3), u: "\\ud83d"}`, `{"t":"ab�","u":"\\ud83d"}`},
		{`let fired = 0; for (let i = 0; i < 20000; i++) setTimeout(() => fired++); setTimeout(() => {}, Infinity); let ticks = 0;
		  await new Promise((done) => { const id = setInterval(() => ++ticks === 3 && (clearInterval(id), setTimeout(done, 5)), 1) }); return [fired, ticks]`, `[20000,3]`},
		{`sdk.files.write("/shared/a.txt", new TextEncoder().encode("é").buffer); const faults = [];
		  for (const slip of [() => sdk.files.write("/shared/a.txt", {}), () => sdk.state.set("n", 5), () => new Request("https://a.example/", {redirect: "manual"})])
		    try { slip() } catch (e) { faults.push(e.name) }
		  return [faults.join(), sdk.files.readText("/shared/a.txt"), await Response.json([1]).json(), new TextEncoder().encodeInto("aé", new Uint8Array(2))]`,
			`["TypeError,TypeError,TypeError","é",[1],{"read":1,"written":1}]`},
		{`return [sdk.config("greeting"), sdk.config("absent"), sdk.caller(), sdk.capability().tool]`, `["hello",null,{"user":"u-1042","agent":"desk"},"js_write"]`},
		{`const order = []; setTimeout(() => order.push(2), 5); queueMicrotask(() => order.push(0)); clearTimeout(setTimeout(() => order.push(9)));
		  setTimeout(() => order.push(1)); const began = Date.now(); await new Promise((done) => setTimeout(done, 30)); return [order, Date.now() - began >= 29]`, `[[0,1,2],true]`},
		{`const url = new URL("../a b?x=1#top", "https://Bücher.example/p/q/"); url.searchParams.append("y", "é &"); return url.href`, `"https://xn--bcher-kva.example/p/a%20b?x=1&y=%C3%A9+%26#top"`},
		{`const bytes = new TextEncoder().encode("\ufeffé😀"), d = new TextDecoder();
		  return [bytes.length, [...bytes].map((b) => d.decode(Uint8Array.of(b), {stream: true})).join(""), new TextDecoder().decode(Uint8Array.of(97, 255, 98))]`, `[9,"é😀","a�b"]`},
		{`return [structuredClone(new Map([[1, 2]])).get(1), btoa("hi"), /^[\da-f]{8}-.{4}-4.{21}$/.test(crypto.randomUUID()), new Date(0).getHours()]`, `[2,"aGk=",true,0]`},
		{`const r = await fetch("UPSTREAM/x?q=a b", {method: "post", body: JSON.stringify({a: "é"}), headers: {"Content-Type": "application/json"}, signal: AbortSignal.timeout(5000)});
		  return [r.status, r.ok, r.headers.get("X-Seen"), await r.json()]`, `[201,true,"POST q=a%20b application/json",{"a":"é"}]`},
		{`const sent = Uint8Array.from({length: 100003}, (_, i) => i), got = await (await fetch(new Request("UPSTREAM/", {method: "POST", body: sent.subarray(1)}))).bytes();
		  return got.length === 100002 && got.every((b, i) => b === sent[i + 1])`, `true`},
		{fmt.Sprintf(caught, `await fetch("https://a.example/")`), `["denied","GET https://a.example/ is refused: no grant of this call allows it"]`},
		{`sdk.state.set("k", "é"); sdk.state.set("l", "1"); sdk.state.set("l", ""); return [sdk.state.get("k"), sdk.state.get("l"), sdk.state.keys()]`, `["é",null,["k"]]`},
		{`return sdk.sql.query("db", "pair", 1.5, Uint8Array.of(255))`, `[{"a":1.5,"b":"FF"}]`},
		{fmt.Sprintf(caught, `sdk.sql.query("db", "huge")`), `["invalid","id is too large a whole number for JavaScript to hold exactly; pass it as text"]`},
		{`const f = sdk.files; f.mkdir("/shared/d"); f.write("/shared/d/x", "x".repeat(9000)); f.append("/shared/d/x", "y"); f.rename("/shared/d/x", "/shared/b");
		  f.remove("/shared/d"); return [f.readText("/shared/a.txt"), f.readText("/shared/b").slice(8998), f.stat("/shared/b").size, f.list("/shared")]`,
			`["é","xxy",9001,[{"name":"a.txt","type":"file"},{"name":"b","type":"file"}]]`},
		{`sdk.files.mkdir("/shared/many"); for (let i = 0; i < 150; i++) sdk.files.write("/shared/many/" + "n".repeat(200) + i, ""); return new Set(sdk.files.list("/shared/many").map((e) => e.name)).size`, `150`},
		{fmt.Sprintf(caught, `sdk.files.read("/shared/absent")`), `["not_found","/shared/absent: there is no such file or folder"]`},
		{fmt.Sprintf(caught, `sdk.files.read("/shared/../toolgate.yaml")`), `["denied","/shared/../toolgate.yaml: no grant of this call allows it"]`},
		{fmt.Sprintf(caught, `sdk.files.read("/other")`), `["denied","/other: no grant of this call allows it"]`},
		{`try { (function deeper() { deeper() })() } catch (e) { return e.name }`, `"RangeError"`},
	} {
		if result := r.js("js_write", c[0]); string(result.Output) != c[1] {
			t.Errorf("%s\n got %s %s\nwant %s", c[0], result.Output, result.Message, c[1])
		}
	}
	if got := r.requests(); len(got) != 2 {
		t.Errorf("the upstream got %.300q", got)
	}

	r.want(r.js("js_read", `console.warn("%d of", 1, {a: [1n]})`), "")
	r.wantLogged(`level=WARN msg="the plugin says"`)
	r.wantLogged(`text="1 of {"a":["1"]}"`)
	if failed := r.want(r.js("js_read", `throw new sdk.ToolError("conflict", "it moved")`), api.ToolFailed); failed.Kind != api.Conflict || failed.Message != "it moved" {
		t.Errorf("got %+v", failed)
	}
	r.want(r.js("js_read", `throw {message: "boom"}`), api.ToolFailed, `{"message":"boom"}`)
	r.want(r.call("js_invite", `{"email":"a..b@corp.example"}`), api.InputInvalid, "email")
	r.want(r.call("js_invite", `{"email":"root@corp.example"}`), api.ToolFailed, "email: Invalid")
	r.want(r.js("js_read", `await new Promise(() => {})`), api.ToolFailed, "nothing will settle")
	r.want(r.js("js_read", `await fetch("UPSTREAM/", {method: "POST"})`), api.EgressDenied)
	r.want(r.js("js_read", `const all = []; for (;;) all.push(new Uint8Array(1 << 24))`), api.ToolLimit, "limits.memory")
	if blocks := r.want(r.js("js_blocks", `return {content: [sdk.text("a"), sdk.image(Uint8Array.of(1, 2), "image/png"), sdk.resource("a:b", "c")]}`), "").Content; len(blocks) != 3 || string(blocks[1].Data) != "\x01\x02" {
		t.Errorf("got %+v", blocks)
	}

	r.want(r.call("js_invite", `{"email":"A@corp.example","tags":["x"]}`), "", `{"summary":"a@corp.example 1 x"}`)
	r.want(r.call("js_invite", `{"email":"a@corp.example","extra":1}`), api.InputInvalid, "extra")
	r.want(r.call("js_invite", `{"email":"a@corp.example","seats":9007199254740993}`), api.ToolFailed, "seats is too large")
	r.want(r.call("js_invite", `{"email":"a@corp.example"}`), api.ToolFailed, "TypeError: ", "(index.ts:27)")
}

func TestAJavaScriptCallSeesNothingOfAnother(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"wasm", "process"} {
		r, seen := scriptRig(t, "    limits: {timeout: 1s, compile: 5m}\n    isolation: "+isolation), map[float64]bool{}
		r.want(r.js("js_read", `for (;;) try { for (;;); } catch {}`), api.ToolTimeout)
		const calls = 20
		for range calls {
			var got struct {
				Random, AtStart, Calls float64
				Left                   bool
				Who                    string
			}
			result := r.want(r.js("js_read", `const left = "mark" in globalThis; globalThis.mark = 1; sdk.progress(1); return {random: Math.random(), left, who: sdk.caller().user, ...kept}`), "")
			if testkit.Must(t, json.Unmarshal(result.Output, &got)); got.Left || got.Calls != 1 || got.Random < 0 || got.Random >= 1 || got.Who != staff.User {
				t.Errorf("got %s", result.Output)
			}
			seen[got.Random], seen[got.AtStart] = true, true
		}
		// One value from the start shows that the calls came from a snapshot.
		if len(seen) != calls+1 {
			t.Errorf("there are %d random values in %d calls", len(seen), calls)
		}
	}
}

func TestProgressComesAfterTheLabelsOfWhatItMayTell(t *testing.T) {
	t.Parallel()
	r := scriptRig(t, "    state: true")
	r.restart(files{"policies/notify.cedar": "", "toolgate.yaml": "plugins: {script: {state: true}}\ntools: {js_write: {labels: [private]}}"})
	r.want(r.js("js_write", `sdk.state.set("k", "kept")`), "")
	reader, held := label.Holder{User: staff.User, Agent: "reader"}, ""
	p := proposal("js_read", `{"code": "sdk.progress(1); sdk.progress(2, 2, sdk.state.get('k'))"}`)
	p.OnProgress = func(report api.Progress) {
		labels, err := reader.Labels(r.node.Store)
		testkit.Must(t, err)
		held += fmt.Sprint(report.Message, labels)
	}
	if r.want(r.Call(t.Context(), api.Caller{User: reader.User, Agent: reader.Agent}, p), ""); held != "[]kept[private]" {
		t.Errorf("got %s", held)
	}
}
