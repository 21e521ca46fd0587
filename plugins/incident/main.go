// Command incident is a plugin that reads a worker's health, and restarts it,
// through an operations service. The service takes a bearer token, and has this API:
//
//	GET  /workers/{worker}/health
//	     200 {"worker", "status", "checked_at", "checks": [{"name", "ok", "detail"}]}
//	POST /workers/{worker}/restart {"reason"}
//	     202 {"worker", "restart_id", "status"}
//
// A failure has another status, and the body {"error": "text"}. A worker's name
// is unique across tenants, so policy can tell whose it is.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

const defaultURL = "https://ops.example.com/v1"

type target struct {
	Worker string `json:"worker" pattern:"^[a-z0-9][a-z0-9-]*$" maxLength:"63" description:"The worker's name, such as worker-7."`
}

type restartInput struct {
	target
	Reason string `json:"reason" minLength:"1" maxLength:"500" description:"Why, for the person who approves it and for the service's log."`
}

type health struct {
	Worker    string  `json:"worker"`
	Status    string  `json:"status" description:"healthy, degraded or down."`
	CheckedAt string  `json:"checked_at"`
	Checks    []check `json:"checks"`
}

type check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
}

type restart struct {
	Worker    string `json:"worker"`
	RestartID string `json:"restart_id"`
	Status    string `json:"status" description:"How far the restart has come. Read the worker's health to see it end."`
}

func init() {
	sdk.Plugin(sdk.Info{Version: "1.0.0", HTTP: []sdk.Need{
		{URL: defaultURL + "/workers/{worker}/health", Methods: []string{"GET"}, Secret: "ops_token"},
		{URL: defaultURL + "/workers/{worker}/restart", Methods: []string{"POST"}, Secret: "ops_token"},
	}})
	sdk.Tool(sdk.Spec{
		Name:        "read_health",
		Description: "Read a worker's health: its status, and the result of each check.",
		Effect:      sdk.Read,
	}, readHealth)
	sdk.Tool(sdk.Spec{
		Name:        "restart_worker",
		Description: "Restart a worker, which drops the work that it has in hand. Read its health first.",
		Effect:      sdk.Destructive,
	}, restartWorker)
}

func readHealth(_ context.Context, in target) (health, error) {
	return ask[health](sdk.Request{URL: in.url("health")})
}

func restartWorker(_ context.Context, in restartInput) (restart, error) {
	body, err := json.Marshal(map[string]string{"reason": in.Reason})
	if err != nil {
		return restart{}, err
	}
	return ask[restart](sdk.Request{Method: "POST", URL: in.url("restart"), Headers: map[string]string{"Content-Type": "application/json"}, Body: body})
}

func (t target) url(action string) string {
	return strings.TrimSuffix(cmp.Or(sdk.Config("url"), defaultURL), "/") + "/workers/" + url.PathEscape(t.Worker) + "/" + action
}

func ask[Answer any](request sdk.Request) (answer Answer, _ error) {
	response, err := sdk.Fetch(request)
	if err != nil {
		return answer, err
	}
	if response.Status/100 != 2 {
		var failure struct{ Error string }
		_ = json.Unmarshal(response.Body, &failure) // A proxy's error page is not JSON.
		return answer, fmt.Errorf("the operations service answered with status %d: %s", response.Status, cmp.Or(failure.Error, "it gave no reason"))
	}
	if err := json.Unmarshal(response.Body, &answer); err != nil {
		return answer, fmt.Errorf("read the operations service's answer: %w", err)
	}
	return answer, nil
}

func main() {}
