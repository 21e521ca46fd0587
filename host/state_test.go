package host_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
)

func get(key string) step        { return step{Do: "get", A: key} }
func set(key, value string) step { return step{Do: "set", A: key, B: value} }

func TestStateIsPrivateToAPluginAndAUser(t *testing.T) {
	r := probeRig(t, "state: true", nil)
	written := r.writing(set("page/é", "one"), set("page/b", "two"), set("other", "three"), set("other", "four"), set("page/b", ""), get("other"))
	r.gives(written, "|||||four")
	r.wantEffects(written, "state.set page/é, state.set page/b, state.set other, state.set other, state.set page/b, state.get other")

	r.restart(files{
		"plugins/twin/plugin.yaml": "name: twin\ntools: [{name: twin, export: send, input: {type: object, additionalProperties: true}}]",
		"policies/twin.cedar":      `permit (principal, action == Action::"twin", resource);`,
		"toolgate.yaml":            settings + "  probe: {state: true}\n  twin: {state: true}\n",
	})
	look := script{Steps: []step{get("page/é"), {Do: "keys"}, {Do: "keys", A: "page/"}}}
	r.gives(r.follow(staff, "fetch", look), "one|other page/é|page/é")
	r.gives(r.follow(api.Caller{User: staff.User, Agent: "another"}, "fetch", look), "one|other page/é|page/é")
	r.gives(r.follow(colleagueCaller, "fetch", look), "||")
	r.gives(r.follow(staff, "twin", look), "||")

	r.want(r.reading(set("other", "five")), api.EgressDenied)
	for _, key := range []string{"", "a\x00b", strings.Repeat("k", 257)} {
		r.want(r.writing(set(key, "x")), api.EgressDenied, "a key is")
	}
	for _, grant := range []string{"", "state: false", "state: {}", "state: {tools: send}"} {
		r.grant(grant)
		r.want(r.reading(get("other")), api.EgressDenied, "no grant")
	}
	r.wantLogged("state: true")
}

func TestTheStateQuota(t *testing.T) {
	r := probeRig(t, "state: {quota: 100B}", nil)
	r.want(r.writing(step{Do: "set", A: "a", B: "x", N: 100}), api.ToolLimit, "state.quota")
	r.want(r.writing(step{Do: "set", A: "a", B: "x", N: 99, Times: 3}), "")
	r.want(r.writing(set("b", "x")), api.ToolLimit, "state.quota")
	// A refused value leaves the old one.
	r.gives(r.follow(staff, "send", script{Lenient: true, Steps: []step{set("a", "small"), {Do: "set", A: "a", B: "x", N: 100}, get("a")}}),
		"|error: state.set a is refused: the plugin may keep 100 bytes for this user (state.quota)|small")
	r.want(r.follow(colleagueCaller, "send", script{Steps: []step{{Do: "set", A: "a", B: "x", N: 99}}}), "")

	r.grant("state: true, limits: {effects: 2000, written: 1MiB, timeout: 5m}")
	r.want(r.writing(step{Do: "set", A: "a", B: "x", N: 64<<10 + 1}), api.ToolLimit, "a value has")
	r.want(r.writing(step{Do: "set", A: "a", B: "x", N: 64 << 10, Times: 17}), api.ToolLimit, "limits.written")
	r.want(r.writing(step{Do: "set", A: "#", B: "x", Times: 1000}), api.ToolLimit, "up to 1000 keys")
}
