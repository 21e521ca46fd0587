// Command embed runs Toolgate inside another program, which supplies facts and
// secrets of its own. Give it a workspace made by "toolgate init".
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
)

// classes and vault stand for the program's own database and secret store.
var (
	classes = map[cedar.String]cedar.String{"subsidiary.example": "internal", "rival.example": "blocklisted"}
	vault   = map[string]string{"mail_token": "example-token"}
)

func facts(_ context.Context, uids []cedar.EntityUID) (known []cedar.Entity, _ error) {
	for _, uid := range uids {
		if class, ok := classes[uid.ID]; ok && uid.Type == "Domain" {
			known = append(known, cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"class": class})})
		}
	}
	return known, nil
}

func secrets(_ context.Context, name string) (string, error) { return vault[name], nil }

func run(ctx context.Context, workspace string) error {
	gate, err := host.Open(ctx, workspace, host.WithFacts(facts), host.WithSecrets(secrets))
	if err != nil {
		return err
	}
	defer gate.Close()

	// The program says who is calling. Only the proposal comes from the model.
	caller := api.Caller{User: "u-1042", Agent: "helpdesk"}
	for _, recipient := range []string{"desk@subsidiary.example", "sales@rival.example"} {
		input, err := json.Marshal(map[string]string{"recipient": recipient, "template": "welcome"})
		if err != nil {
			return err
		}
		result := gate.Call(ctx, caller, api.Proposal{Tool: "notification_send", Input: input})
		fmt.Printf("%s: %s (%s)\n", recipient, result.Status, result.Outcome)
	}
	return nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: embed WORKSPACE")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
