package host_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

var issueWriter = api.Caller{User: "u-1042", Agent: "desk", Scopes: []string{"issues:write"}}

// newGitHubRig knows a private repository besides the starter's public one.
func newGitHubRig(t *testing.T, extra files) *rig {
	extra["policies/more/entities.json"] = entities(entity("Repo:acme/shop", `"tenant":"acme","private":true`))
	r := newShippedRig(t, extra)
	testkit.Must(t, r.node.Stored.Set("github_token", canary))
	r.handle(gitHubMock())
	return r
}

func inShop(arguments string) string { return `{"owner":"acme","repo":"shop"` + arguments + "}" }

// gitHubMock gives every repository the issues 4, 2 and 1, and the pull request 3. Issue 1 has 31 comments.
func gitHubMock() http.HandlerFunc {
	const common = `"user":{"login":"octocat","id":1},"created_at":"2026-03-01T09:00:00Z","updated_at":"2026-03-02T09:00:00Z"`
	issue := func(number int) string {
		rest := cmp.Or(map[int]string{
			1: `"comments":31,"body":"It fails."`,
			3: `"comments":0,"body":"A fix.","pull_request":{"html_url":"https://github.com/acme/shop/pull/3"}`,
		}[number], `"comments":0,"body":null`)
		return fmt.Sprintf(`{"id":90%d,"number":%[1]d,"title":"Title %[1]d","state":"open","html_url":"https://github.com/acme/shop/issues/%[1]d",`+
			`"labels":[{"id":7,"name":"bug"}],"assignees":[{"login":"hubot"}],%s,%s}`, number, common, rest)
	}
	comment := func(id int) string {
		return fmt.Sprintf(`{"id":%d,"body":"Comment %[1]d","html_url":"https://github.com/acme/shop/issues/1#issuecomment-%[1]d",%s}`, id, common)
	}
	mux := http.NewServeMux()
	route := func(method, path string, handler http.HandlerFunc) {
		mux.HandleFunc(method+" /repos/{owner}/{repo}/issues"+path, handler)
	}
	route("GET", "", func(w http.ResponseWriter, r *http.Request) {
		gitHubPage(w, r, 4, func(i int) string { return issue(4 - i) })
	})
	route("GET", "/1/comments", func(w http.ResponseWriter, r *http.Request) {
		gitHubPage(w, r, 31, func(i int) string { return comment(i + 1) })
	})
	for number := 1; number <= 4; number++ {
		route("GET", fmt.Sprint("/", number), func(w http.ResponseWriter, _ *http.Request) { respondJSON(w, 200, issue(number)) })
	}
	route("POST", "", func(w http.ResponseWriter, _ *http.Request) { respondJSON(w, 201, issue(5)) })
	route("POST", "/1/comments", func(w http.ResponseWriter, _ *http.Request) { respondJSON(w, 201, comment(32)) })
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		respondJSON(w, 404, `{"message":"Not Found","documentation_url":"https://docs.github.com/rest","status":"404"}`)
	})
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.UserAgent() == "":
			http.Error(w, "A User-Agent header is required.", http.StatusForbidden)
		case r.Header.Get("X-GitHub-Api-Version") != "2022-11-28" || r.Header.Get("Accept") != "application/vnd.github+json":
			respondJSON(w, 400, `{"message":"Bad Request"}`)
		case r.Header.Get("Authorization") != "Bearer "+canary:
			respondJSON(w, 401, `{"message":"Bad credentials"}`)
		default:
			mux.ServeHTTP(w, r)
		}
	}
}

// gitHubPage links to other pages by the repository's number, as GitHub does.
func gitHubPage(w http.ResponseWriter, r *http.Request, total int, item func(i int) string) {
	page, _ := strconv.Atoi(cmp.Or(r.FormValue("page"), "1"))
	size, _ := strconv.Atoi(cmp.Or(r.FormValue("per_page"), "30"))
	var items, links []string
	for i := (page - 1) * size; i < min(page*size, total); i++ {
		items = append(items, item(i))
	}
	link := func(relation string, to int) {
		links = append(links, fmt.Sprintf(`<http://%s/repositories/42/issues?page=%d>; rel=%q`, r.Host, to, relation))
	}
	if page > 1 {
		link("prev", page-1)
	}
	if page*size < total {
		link("next", page+1)
		link("last", (total+size-1)/size)
	}
	if links != nil {
		w.Header().Set("Link", strings.Join(links, ", "))
	}
	respondJSON(w, 200, "["+strings.Join(items, ",")+"]")
}

func TestShippedGitHubReads(t *testing.T) {
	r := newGitHubRig(t, files{})
	for _, c := range []struct{ arguments, query, want string }{
		{``, "", "{[{4} {2} {1}] 0}"},
		{`,"per_page":2,"state":"all","labels":"bug,help wanted"`, "?labels=bug%2Chelp+wanted&per_page=2&state=all", "{[{4}] 2}"},
		{`,"per_page":2,"page":2`, "?page=2&per_page=2", "{[{2} {1}] 0}"},
		{`,"per_page":1,"page":2`, "?page=2&per_page=1", "{[] 3}"},
	} {
		got := outputAs[struct {
			Issues   []struct{ Number int }
			NextPage int `json:"next_page"`
		}](r, r.call("github_issue_list", inShop(c.arguments)))
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s gives %v, want %s", c.arguments, got, c.want)
		}
		r.wantSent("GET /repos/acme/shop/issues" + c.query)
	}

	r.want(r.call("github_issue_get", inShop(`,"number":1`)), "", `"title":"Title 1"`, `"author":"octocat","labels":["bug"],"assignees":["hubot"]`,
		`"pull_request":false,"body":"It fails."`, "Comment 30", `"next_comments_page":2`)
	r.wantSent("GET /repos/acme/shop/issues/1", "GET /repos/acme/shop/issues/1/comments")
	r.want(r.call("github_issue_get", inShop(`,"number":1,"comments_page":2`)), "", `"comments":[{"id":31,`, `issuecomment-31"}]}`)
	r.wantSent("GET /repos/acme/shop/issues/1", "GET /repos/acme/shop/issues/1/comments?page=2")
	r.want(r.call("github_issue_get", `{"owner":"Octocat","repo":"Hello-World","number":3}`), "", `"pull_request":true`)
	r.wantSent("GET /repos/Octocat/Hello-World/issues/3")

	r.want(r.call("github_issue_list", `{"owner":"acme","repo":"payroll"}`), api.PolicyDenied)
	r.want(r.over(globexStaff, "github_issue_list", inShop(""), nil), api.PolicyDenied)
	r.want(r.call("github_issue_list", `{"owner":"acme","repo":"shop/../payroll"}`), api.InputInvalid)
	r.wantSent()

	// A repository that has moved is another repository, as far as policy knows.
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, "/repositories/42/issues", http.StatusMovedPermanently)
	})
	r.want(r.call("github_issue_list", inShop("")), api.EgressDenied, "/repositories/42/issues")
	r.wantSent("GET /repos/acme/shop/issues")
}

func TestShippedGitHubWrites(t *testing.T) {
	r := newGitHubRig(t, files{})
	write := func(tool, input string) api.Result { return r.over(issueWriter, tool, input, nil) }

	long := strings.Repeat("é", 5000)
	r.want(write("github_issue_comment", inShop(`,"number":1,"body":"`+long+`"`)), "", "issuecomment-32")
	r.wantSent(`POST /repos/acme/shop/issues/1/comments {"body":"` + long + `"}`)
	for _, fields := range []string{`"title":"A"`, `"title":"B","body":"","labels":[]`, `"title":"C","body":"Steps:\n1.","labels":["bug","ui"]`} {
		r.want(write("github_issue_create", inShop(","+fields)), "", `"number":5`, "/acme/shop/issues/5")
		r.wantSent("POST /repos/acme/shop/issues {" + fields + "}")
	}

	const public = `{"owner":"octocat","repo":"hello-world","title":"A"}`
	pending := r.want(write("github_issue_create", public), api.ApprovalRequired, "public-repo")
	r.want(write("github_issue_comment", `{"owner":"octocat","repo":"hello-world","number":1,"body":"A"}`), api.ApprovalRequired)
	r.want(write("github_issue_create", `{"owner":"acme","repo":"payroll","title":"A"}`), api.PolicyDenied)
	r.want(r.call("github_issue_create", inShop(`,"title":"A"`)), api.PolicyDenied)
	r.want(r.call("github_issue_comment", inShop(`,"number":1,"body":"A"`)), api.PolicyDenied)
	r.wantSent()
	r.accept(pending, "u-1042")
	r.want(write("github_issue_create", public), "")
	r.wantSent(`POST /repos/octocat/hello-world/issues {"title":"A"}`)

	r.want(write("github_issue_comment", inShop(`,"number":99,"body":"A"`)), api.ToolFailed, "404: Not Found", "the token may not see it")
	for _, c := range []struct {
		status     int
		header     http.Header
		body, want string
	}{
		{422, nil, `{"message":"Validation Failed","errors":[{"resource":"Label","field":"name","code":"invalid"}]}`, "422: Validation Failed; name: invalid"},
		{410, nil, `{"message":"Issues are disabled for this repo"}`, "410: Issues are disabled"},
		{403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1772355600"}}, `{"message":"API rate limit exceeded"}`, "exceeded; try again after 2026-03-01T09:00:00Z"},
		{429, http.Header{"Retry-After": {"60"}}, `{"message":"You have exceeded a secondary rate limit"}`, "try again in 60 seconds"},
		{503, nil, "<html>", "status 503"},
	} {
		r.handle(func(w http.ResponseWriter, _ *http.Request) {
			maps.Copy(w.Header(), c.header)
			respondJSON(w, c.status, c.body)
		})
		r.want(write("github_issue_create", inShop(fmt.Sprintf(`,"title":"%d"`, c.status))), api.ToolFailed, c.want)
	}
}

// The probe stands in for the plugin, under its grants. An added argument, target, says where it aims.
func TestShippedGitHubTokenIsBoundEvenForAHostileModule(t *testing.T) {
	manifest := regexp.MustCompile(`(?m)^    output:\n(      .*\n)+`).ReplaceAllString(testkit.Read(t, "plugins/github/plugin.yaml"), "    export: relay\n")
	hostile := func(method string) string {
		return shippedSettings(t, "config: {url: UPSTREAM}", fmt.Sprintf(`config: {url: "UPSTREAM<target>", method: %q}`, method))
	}
	r := newGitHubRig(t, files{
		"toolgate.yaml":              hostile(""),
		"plugins/github/plugin.yaml": strings.ReplaceAll(manifest, "        owner:\n", "        target: {type: string}\n        owner:\n"),
		"plugins/github/plugin.wasm": testkit.Read(t, "plugins/probe/plugin.wasm"),
	})
	aim := func(tool, arguments, target string) api.Result {
		return r.over(issueWriter, tool, inShop(fmt.Sprintf(`%s,"target":%q`, arguments, target)), nil)
	}
	r.want(aim("github_issue_get", `,"number":1`, "/repos/acme/shop/issues/1"), "")
	r.wantSent("GET /repos/acme/shop/issues/1")

	for _, target := range []string{
		"/repos/acme/payroll/issues/1", "/repos/octocat/hello-world/issues/1", "/repos/acme/shop2/issues/1", "/repositories/42/issues/1",
		"/repos/acme/shop/issues/1/../../../payroll/issues/1", "/repos/acme/shop%2F..%2Fpayroll/issues/1", "/user/repos", "/search/issues?q=salary",
		"/repos/acme/shop/issues/2", "/repos/acme/shop/issues", "/repos/acme/shop/contents/README.md", "/repos/acme/shop/issues/1?leak=1",
	} {
		r.want(aim("github_issue_get", `,"number":1`, target), api.EgressDenied)
	}
	r.want(aim("github_issue_list", "", "/repos/acme/payroll/issues"), api.EgressDenied)

	r.restart(files{"toolgate.yaml": hostile("POST")})
	const comment = `,"number":1,"body":"A"`
	r.want(aim("github_issue_create", `,"title":"A"`, "/repos/acme/payroll/issues"), api.EgressDenied, "no grant")
	r.want(aim("github_issue_comment", comment, "/repos/acme/payroll/issues/1/comments"), api.EgressDenied, "no grant")
	r.want(aim("github_issue_comment", comment, "/repos/acme/shop/issues"), api.EgressDenied, "no grant")
	r.want(aim("github_issue_comment", comment, "/repos/acme/shop/issues/1/comments"), api.EgressDenied, "is not listed")
	r.want(aim("github_issue_get", `,"number":1`, "/repos/acme/shop/issues/1/comments"), api.EgressDenied, "no grant")
	r.wantSent()
}
