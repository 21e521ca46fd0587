// Command github is a plugin for the issues of a GitHub repository. It sends each
// argument as it was given, and no default, so that a grant can bind every field.
package main

import (
	"context"
	"fmt"
	"net/url"

	"github.com/toolgate/toolgate/sdk"
)

type repository struct {
	Owner string `json:"owner" pattern:"^[A-Za-z0-9_-]+$" maxLength:"100" description:"The user or organisation: octocat in octocat/hello-world."`
	Repo  string `json:"repo" pattern:"^[A-Za-z0-9._-]+$" maxLength:"100" description:"The repository's name: hello-world in octocat/hello-world."`
}

type reference struct {
	repository
	Number int `json:"number" minimum:"1" description:"The issue's number."`
}

func (r repository) issues() string { return "/repos/" + r.Owner + "/" + r.Repo + "/issues" }
func (r reference) issue() string   { return fmt.Sprint(r.issues(), "/", r.Number) }

type getInput struct {
	reference
	CommentsPage int `json:"comments_page,omitempty" minimum:"1" description:"Which page of the comments, oldest first. Default: 1."`
}

type listInput struct {
	repository
	State   string `json:"state,omitempty" enum:"open,closed,all" description:"Default: open."`
	Labels  string `json:"labels,omitempty" maxLength:"1000" minLength:"1" description:"Labels that an issue must all have, with commas between them."`
	Page    int    `json:"page,omitempty" minimum:"1" description:"Default: 1."`
	PerPage int    `json:"per_page,omitempty" minimum:"1" maximum:"100" description:"Default: 30. Keep it the same from page to page."`
}

type commentInput struct {
	reference
	Body string `json:"body" minLength:"1" maxLength:"65536" description:"The comment, in Markdown."`
}

type draft struct {
	Title  string   `json:"title" minLength:"1" maxLength:"256"`
	Body   *string  `json:"body,omitzero" maxLength:"65536" description:"The issue's text, in Markdown."`
	Labels []string `json:"labels,omitzero" maxItems:"100" minLength:"1" description:"GitHub drops them unless the token may push to the repository."`
}

type createInput struct {
	repository
	draft
}

type summary struct {
	Number       int      `json:"number"`
	Title        string   `json:"title"`
	State        string   `json:"state"`
	Author       string   `json:"author"`
	Labels       []string `json:"labels"`
	Assignees    []string `json:"assignees"`
	CommentCount int      `json:"comment_count"`
	CreatedAt    string   `json:"created_at"`
	UpdatedAt    string   `json:"updated_at"`
	URL          string   `json:"url"`
}

type comment struct {
	ID        int64  `json:"id"`
	Author    string `json:"author"`
	Body      string `json:"body"`
	CreatedAt string `json:"created_at"`
	URL       string `json:"url"`
}

type thread struct {
	summary
	PullRequest      bool      `json:"pull_request" description:"True if this number is a pull request's."`
	Body             string    `json:"body"`
	Comments         []comment `json:"comments"`
	NextCommentsPage int       `json:"next_comments_page,omitempty" description:"Present if there are more comments. Pass it as comments_page."`
}

type listing struct {
	Issues   []summary `json:"issues"`
	NextPage int       `json:"next_page,omitempty" description:"Present if there may be more issues. Pass it as page."`
}

func init() {
	const issues = defaultURL + "/repos/{owner}/{repo}/issues"
	sdk.Plugin(sdk.Info{Version: "1.0.0", HTTP: []sdk.Need{
		{URL: issues, Methods: []string{"GET", "POST"}, Secret: "github_token"},
		{URL: issues + "/{number}", Methods: []string{"GET"}, Secret: "github_token"},
		{URL: issues + "/{number}/comments", Methods: []string{"GET", "POST"}, Secret: "github_token"},
	}})
	sdk.Tool(sdk.Spec{
		Name:        "github_issue_get",
		Description: "Read a GitHub issue, with its text and a page of its comments.",
		Effect:      sdk.Read,
	}, getIssue)
	sdk.Tool(sdk.Spec{
		Name: "github_issue_list",
		Description: "List a GitHub repository's issues, newest first, without their text. Pull requests are left out, " +
			"so a page can be short or empty: the list ends only when there is no next_page.",
		Effect: sdk.Read,
	}, listIssues)
	sdk.Tool(sdk.Spec{Name: "github_issue_comment", Description: "Add a comment to a GitHub issue.", Effect: sdk.Write}, addComment)
	sdk.Tool(sdk.Spec{Name: "github_issue_create", Description: "Open a new issue in a GitHub repository.", Effect: sdk.Write}, createIssue)
}

func getIssue(_ context.Context, in getInput) (thread, error) {
	issue, _, err := get[apiIssue](in.issue(), nil)
	if err != nil {
		return thread{}, err
	}
	out := thread{summary: issue.summary(), PullRequest: issue.PullRequest != nil, Body: issue.Body, Comments: []comment{}}
	if issue.Comments == 0 {
		return out, nil
	}
	comments, more, err := get[[]apiComment](in.issue()+"/comments", url.Values{"page": given(in.CommentsPage)})
	for _, c := range comments {
		out.Comments = append(out.Comments, c.comment())
	}
	out.NextCommentsPage = next(in.CommentsPage, more)
	return out, err
}

func listIssues(_ context.Context, in listInput) (listing, error) {
	issues, more, err := get[[]apiIssue](in.issues(), url.Values{
		"state": given(in.State), "labels": given(in.Labels), "page": given(in.Page), "per_page": given(in.PerPage),
	})
	out := listing{Issues: []summary{}, NextPage: next(in.Page, more)}
	for _, issue := range issues {
		if issue.PullRequest == nil {
			out.Issues = append(out.Issues, issue.summary())
		}
	}
	return out, err
}

func addComment(_ context.Context, in commentInput) (comment, error) {
	added, err := post[apiComment](in.issue()+"/comments", map[string]string{"body": in.Body})
	return added.comment(), err
}

func createIssue(_ context.Context, in createInput) (summary, error) {
	created, err := post[apiIssue](in.issues(), in.draft)
	return created.summary(), err
}

// given is an argument as the values of a query parameter: none if it is absent.
func given[T comparable](argument T) []string {
	if argument == *new(T) {
		return nil
	}
	return []string{fmt.Sprint(argument)}
}

func next(page int, more bool) int {
	if !more {
		return 0
	}
	return max(page, 1) + 1
}

func main() {}
