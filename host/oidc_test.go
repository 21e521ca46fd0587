package host_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

type claims = map[string]any

func oidcRig(t *testing.T, more string, extra files) (*rig, *provider) {
	r := newRig(t, nil)
	p := newProvider(t)
	r.write(extra)
	r.restart(files{"toolgate.yaml": strings.Replace(settings, "tools:\n", "tools:\n  echo: {scope: words}\n", 1) +
		fmt.Sprintf("public_url: https://gate.example\noidc: {issuer: %q, %s}", p.URL, more)})
	return r, p
}

func (r *rig) add(token string) reply {
	return r.post(token, "/v1/calls", `{"tool":"calculator","input":`+addition+`}`)
}

func (r *rig) wantDoor(token string, status int, text string) {
	r.t.Helper()
	if answer := r.add(token); answer.status != status || !strings.Contains(answer.text, text) {
		r.t.Errorf("got %d %s, want %d %s", answer.status, answer.text, status, text)
	}
}

func TestAProvidersClaimsBecomeTheCaller(t *testing.T) {
	r, p := oidcRig(t, "claims: {groups: realm.roles, tenant: 'https://corp.example/org'}, groups: {g-7: security}", files{"policies/probe.cedar": `
		permit (principal in Group::"security", action == Action::"echo", resource)
		when { principal has tenant && principal.tenant == "acme" && context.agent == Agent::"planner" };`})
	echo := func(user, actor string, change claims) reply {
		all := claims{"realm": claims{"roles": []string{"g-7", "staff"}}, "https://corp.example/org": "acme", "scope": "openid words"}
		maps.Copy(all, change)
		l := login{user: user, claims: all}
		if actor != "" {
			l.actor = &oidc.ActorClaims{Subject: actor, Actor: &oidc.ActorClaims{Subject: "earlier"}}
		}
		return r.post(p.token(l), "/v1/calls", `{"tool":"echo","input":{"text":""}}`)
	}
	proposed := r.records(r.wantReply(echo("new", "planner", nil), 200, "").CorrelationID)[0]
	if got := fmt.Sprint(proposed.User, proposed.Agent, proposed.Groups, proposed.Tenant, proposed.Scopes); got != "newplanner[security]acme[openid words]" || proposed.Token == "" {
		t.Errorf("got %+v", proposed)
	}
	r.wantReply(echo("new", "planner", claims{"scope": nil, "scp": []string{"words"}}), 200, "")
	for _, denied := range []reply{
		echo("new", "planner", claims{"scope": "openid"}),
		echo("new", "planner", claims{"https://corp.example/org": "globex"}),
		echo("new", "planner", claims{"realm": claims{"roles": []string{"security"}}}),
		echo(staff.User, "planner", nil), // The facts win.
	} {
		r.wantReply(denied, 403, api.PolicyDenied)
	}
	if agent := r.records(echo("new", "", nil).CorrelationID)[0].Agent; agent != providerClient {
		t.Errorf("without act, the agent is %q", agent)
	}
	// A group from a claim is in the groups that the facts put it in.
	r.wantReply(r.add(p.token(login{user: "new", claims: claims{"realm": claims{"roles": "g-7"}}})), 200, "")
}

func TestTokensThatAreRefused(t *testing.T) {
	r, p := oidcRig(t, "claims: {user: email}, agents: {sid1: desk}", nil)
	with := func(more claims) claims {
		more["email"] = cmp.Or(more["email"], any(staff.User))
		return more
	}
	good := p.token(login{claims: with(claims{})})
	r.wantDoor(good, 200, "success")
	parts := strings.Split(good, ".")
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	brief := p.token(login{claims: with(claims{}), lifetime: time.Minute})
	r.wantDoor(brief, 200, "success")
	r.clock.Advance(2 * time.Minute)
	for token, cause := range map[string]string{
		p.token(login{claims: with(claims{}), audience: "https://other.example"}): "audience",
		brief: "expired",
		p.token(login{claims: with(claims{}), actor: &oidc.ActorClaims{Subject: "x"}}):               "not under oidc.agents",
		p.token(login{claims: with(claims{"at_hash": "x"})}):                                         "not an access token",
		p.token(login{claims: with(claims{"typ": "ID"})}):                                            "not an access token",
		p.signed("logout+jwt", with(claims{"client_id": providerClient})):                            "not an access token",
		p.signed("at+jwt", with(claims{"client_id": "rogue", "act": claims{"sub": providerClient}})): `"rogue" is not under`,
		p.token(login{}): "no claim email",
		p.token(login{claims: with(claims{"email_verified": false})}):             "not verified",
		p.token(login{claims: with(claims{"email": "a\nb"})}):                     "printable",
		p.token(login{claims: with(claims{"groups": []int{7}})}):                  "groups is not text",
		p.token(login{claims: with(claims{"cnf": claims{"jkt": "x"}})}):           "bound to a key",
		p.token(login{claims: with(claims{"hasgroups": true})}):                   "too many",
		newProvider(t).token(login{claims: with(claims{})}):                       "signature",
		encode(`{"alg":"none"}`) + "." + parts[1] + ".":                           "",
		encode(`{"alg":"HS256"}`) + "." + parts[1] + "." + parts[2]:               "",
		parts[0] + "." + strings.Split(p.token(login{}), ".")[1] + "." + parts[2]: "signature",
		"opaque": "JWT access tokens",
	} {
		r.wantDoor(token, 401, cause)
	}
	other := newProvider(t)
	other.keys = p.keys
	r.wantDoor(other.token(login{claims: with(claims{})}), 401, "different provider")

	pending := r.post(good, "/v1/calls", mailBody(partner, ""))
	if _, err := r.Answer(t.Context(), api.Answer{Approval: pending.Approval.ID, Token: good, Accept: true}); err == nil {
		t.Error("an agent's token answered")
	}
	r.revoke(revoke.Token, r.records(pending.CorrelationID)[0].Token)
	r.wantDoor(good, 401, "revoked")
	r.wantDoor(r.token(staff), 200, "success")
}

func TestAClientFindsTheProviderAndItsTokenGoesNoFurther(t *testing.T) {
	r, p := oidcRig(t, "scopes: [words]", nil)
	challenges, err := oauthex.ParseWWWAuthenticate(r.post("", "/mcp", "{}").header.Values("WWW-Authenticate"))
	testkit.Must(t, err)
	where := strings.Replace(challenges[0].Params["resource_metadata"], "https://gate.example", r.front.URL, 1)
	metadata, err := oauthex.GetProtectedResourceMetadata(t.Context(), where, "https://gate.example/mcp", http.DefaultClient)
	if testkit.Must(t, err); fmt.Sprint(metadata.AuthorizationServers, metadata.ScopesSupported) != "["+p.URL+"] [words]" {
		t.Errorf("got %+v", metadata)
	}

	token := p.token(login{user: staff.User, audience: metadata.Resource})
	var everything strings.Builder
	r.handle(func(_ http.ResponseWriter, request *http.Request) { _ = request.Header.Write(&everything) })
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: r.front.URL + "/mcp", HTTPClient: &http.Client{Transport: testkit.Bearer(token)}}, nil)
	testkit.Must(t, err)
	defer session.Close()
	if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "notification_send", Arguments: json.RawMessage(mail(colleague))}); err != nil || result.IsError {
		t.Fatal(result, err)
	}
	testkit.Must(t, ledger.List(r.node.Store, ledger.Filter{}, func(record []byte) error { _, err := everything.Write(record); return err }))
	if r.wantRequests(1); strings.Contains(everything.String()+r.logged()+r.requests()[0], strings.Split(token, ".")[2]) {
		t.Error("the token was passed on")
	}
}

func TestTheProvidersKeysAreCachedRotatedAndNeeded(t *testing.T) {
	r, p := oidcRig(t, "", nil)
	fresh := func() string { return p.token(login{user: staff.User}) }
	p.down.Store(true)
	r.wantDoor(fresh(), 503, "identity provider's keys are unavailable")
	r.wantDoor(r.token(staff), 200, "success")
	p.down.Store(false)
	testkit.Eventually(t, "service resumes", func() bool { return r.add(fresh()).status == 200 })
	old := []string{fresh(), fresh()}
	for range 5 {
		r.wantDoor(fresh(), 200, "success")
	}
	if p.fetches.Load() != 1 {
		t.Errorf("the keys were fetched %d times", p.fetches.Load())
	}

	p.rotate(1)
	r.clock.Advance(2 * time.Second)
	r.wantDoor(fresh(), 200, "success")
	r.wantDoor(old[0], 200, "success")
	p.rotate(1)
	r.clock.Advance(time.Minute)
	r.wantDoor(old[1], 401, "signature")

	p.down.Store(true)
	r.clock.Advance(2 * time.Minute)
	r.wantDoor(fresh(), 200, "success")
	r.clock.Advance(4 * time.Minute)
	r.wantDoor(fresh(), 503, "identity provider's keys are unavailable")
	r.wantLogged("keys cannot be fetched")
}

func TestAReloadKeepsTheProvidersKeys(t *testing.T) {
	r, p := oidcRig(t, "id_tokens: true", nil)
	first, second := p.token(login{user: staff.User, claims: claims{"at_hash": "x"}}), p.token(login{user: staff.User})
	r.wantDoor(first, 200, "success")
	p.down.Store(true)
	testkit.Must(t, r.reload(files{"policies/probe.cedar": permitProbe}))
	r.wantDoor(second, 200, "success")
}
