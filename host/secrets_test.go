package host_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestAMissingSecretSendsNothing(t *testing.T) {
	r := newRig(t, nil)
	for _, content := range []string{"", " \n", "two\nlines"} {
		r.write(files{"mail_token": content})
		r.want(r.notify(colleague), api.SecretUnavailable, "mail_token")
	}
	testkit.Must(t, os.Remove(r.dir+"/mail_token"))
	r.wantStages(r.want(r.notify(colleague), api.SecretUnavailable), "proposal decision capability execution")
	r.wantRequests(0)

	r.write(files{"mail_token": "\ufeffrotated-value\r\n"})
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer rotated-value" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	r.want(r.notify(colleague), "")
}

func TestARefusalTellsTheOperatorWhatWouldAllowIt(t *testing.T) {
	r := newRig(t, files{"policies/probe.cedar": permitProbe})
	const request = `{"url":"UPSTREAM/report?day=1"}`
	denied := r.want(r.call("fetch", `{"requests":[`+request+`]}`), api.EgressDenied)
	if records := r.wantStages(denied, "proposal decision capability effect execution"); records[3].Code != api.EgressDenied || strings.Contains(denied.Message, "methods") {
		t.Errorf("got %q, and %+v", denied.Message, records[3])
	}
	if !strings.Contains(r.logged(), `/report\", methods: [GET]}]`) {
		t.Errorf("the log has %s", r.logged())
	}
	r.want(r.call("fetch", `{"lenient":true,"requests":[`+request+`]}`), "", "no grant of this call allows it")
	r.want(r.call("fetch", `{"lenient":true,"then":"fail","requests":[`+request+`]}`), api.EgressDenied, "it went wrong", "is refused")
	flood := r.want(r.call("fetch", `{"lenient":true,"requests":[`+strings.Repeat(request+",", 200)+request+`]}`), api.EgressDenied)
	if records := r.records(flood.CorrelationID); len(records) > 40 {
		t.Errorf("one call left %d records", len(records))
	}
	r.wantRequests(0)
}

var anySecret = host.WithSecrets(func(_ context.Context, name string) (string, error) { return "own-" + name, nil })

func TestFactsAndSecretsFromTheEmbeddingProgram(t *testing.T) {
	var class atomic.Value
	class.Store([]cedar.Value{cedar.String("external")})
	live := cedar.NewEntityUID("Domain", "live.example")
	facts := func(_ context.Context, uids []cedar.EntityUID) (found []cedar.Entity, _ error) {
		current := class.Load().([]cedar.Value)
		if current == nil {
			return nil, errors.New("the directory is down")
		}
		for _, uid := range uids {
			if uid == live {
				found = append(found, cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"class": current[0]})})
			}
		}
		return found, nil
	}
	r := newRig(t, files{
		"toolgate.yaml":                strings.Replace(settings, "{file: mail_token}", "{}", 1),
		"policies/safe.cedar":          `permit (principal, action == Action::"echo", resource in Kind::"safe");`,
		"policies/tools/entities.json": entities(entity("Tool:echo", "", "Kind:safe")),
	}, host.WithFacts(facts), anySecret)
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer own-mail_token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})

	if got := r.listed(staff); got != "calculator echo notification_send" {
		t.Errorf("the list is %s", got)
	}
	r.accept(r.want(r.notify("a@live.example"), api.ApprovalRequired), staff.User)
	for _, c := range []struct {
		class []cedar.Value
		want  api.Code
	}{
		{[]cedar.Value{cedar.String("blocklisted")}, api.PolicyDenied},
		{[]cedar.Value{cedar.Long(3)}, api.PolicyDeferred},
		{nil, api.PolicyDeferred},
	} {
		class.Store(c.class)
		r.want(r.notify("a@live.example"), c.want)
	}
	r.want(r.notify(colleague), api.PolicyDeferred, "facts-unavailable")
	r.wantRequests(0)

	class.Store([]cedar.Value{cedar.String("external")})
	r.want(r.notify("a@live.example"), "")
	r.want(r.notify(colleague), "")
}
