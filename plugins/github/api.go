package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/sdk"
)

const (
	defaultURL = "https://api.github.com"
	apiVersion = "2022-11-28"
)

type apiUser struct{ Login string }

// An apiPost is what an issue and a comment both have.
type apiPost struct {
	User      apiUser
	Body      string
	CreatedAt string `json:"created_at"`
	HTMLURL   string `json:"html_url"`
}

type apiIssue struct {
	apiPost
	Number, Comments int
	Title, State     string
	Labels           []struct{ Name string }
	Assignees        []apiUser
	UpdatedAt        string    `json:"updated_at"`
	PullRequest      *struct{} `json:"pull_request"`
}

type apiComment struct {
	apiPost
	ID int64
}

func (i apiIssue) summary() summary {
	s := summary{
		Number: i.Number, Title: i.Title, State: i.State, Author: i.User.Login, Labels: []string{}, Assignees: []string{},
		CommentCount: i.Comments, CreatedAt: i.CreatedAt, UpdatedAt: i.UpdatedAt, URL: i.HTMLURL,
	}
	for _, label := range i.Labels {
		s.Labels = append(s.Labels, label.Name)
	}
	for _, user := range i.Assignees {
		s.Assignees = append(s.Assignees, user.Login)
	}
	return s
}

func (c apiComment) comment() comment {
	return comment{c.ID, c.User.Login, c.Body, c.CreatedAt, c.HTMLURL}
}

// get also reports whether there is a next page. The link to it is never followed:
// it can name the repository by a number, which no grant for owner and name covers.
func get[Answer any](path string, query url.Values) (answer Answer, more bool, _ error) {
	response, err := send("GET", strings.TrimSuffix(path+"?"+query.Encode(), "?"), nil, &answer)
	return answer, strings.Contains(response.Headers["link"], `rel="next"`), err
}

func post[Answer any](path string, content any) (answer Answer, _ error) {
	body, err := json.Marshal(content)
	if err == nil {
		_, err = send("POST", path, body, &answer)
	}
	return answer, err
}

func send(method, path string, body []byte, answer any) (sdk.Response, error) {
	headers := map[string]string{"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": apiVersion, "User-Agent": "toolgate-github"}
	if body != nil {
		headers["Content-Type"] = "application/json"
	}
	base := strings.TrimSuffix(cmp.Or(sdk.Config("url"), defaultURL), "/")
	response, err := sdk.Fetch(sdk.Request{Method: method, URL: base + path, Headers: headers, Body: body})
	if err != nil {
		return response, err
	}
	if response.Status/100 != 2 {
		return response, failure(response)
	}
	if err := json.Unmarshal(response.Body, answer); err != nil {
		return response, fmt.Errorf("read GitHub's answer: %w", err)
	}
	return response, nil
}

// failure has GitHub's own words, and what to do next if the answer tells.
func failure(response sdk.Response) error {
	var body struct {
		Message string
		Errors  []json.RawMessage
	}
	_ = json.Unmarshal(response.Body, &body) // A proxy's error page is not JSON.
	parts := []string{fmt.Sprintf("GitHub answered with status %d: %s", response.Status, cmp.Or(body.Message, "it gave no reason"))}
	for _, raw := range body.Errors {
		// A detail is an object, or text alone.
		var detail struct{ Field, Code, Message string }
		if json.Unmarshal(raw, &detail) != nil {
			detail.Message = string(raw)
		}
		parts = append(parts, cmp.Or(detail.Message, detail.Field+": "+detail.Code))
	}
	reset, err := strconv.ParseInt(response.Headers["x-ratelimit-reset"], 10, 64)
	switch wait := response.Headers["retry-after"]; {
	case wait != "":
		parts = append(parts, "try again in "+wait+" seconds")
	case response.Headers["x-ratelimit-remaining"] == "0" && err == nil:
		parts = append(parts, "try again after "+time.Unix(reset, 0).UTC().Format(time.RFC3339))
	case response.Status == 404:
		parts = append(parts, "either it does not exist, or the token may not see it")
	}
	return errors.New(strings.Join(parts, "; "))
}
