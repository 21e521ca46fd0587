// Command notify is a plugin that sends templated mail. The model picks a
// recipient and a template, and never writes the text.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/sdk"
)

const defaultURL = "https://mail.example.com/v1/send"

type input struct {
	Recipient string `json:"recipient" format:"email" maxLength:"254" description:"One e-mail address."`
	Template  string `json:"template" enum:"case-update,welcome" description:"Which message to send."`
}

type output struct {
	Recipient string `json:"recipient"`
	Subject   string `json:"subject"`
}

type message struct {
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

var templates = map[string]message{
	"case-update": {Subject: "Your case has been updated", Text: "There is news on your case. Sign in to read it."},
	"welcome":     {Subject: "Welcome", Text: "Your account is ready. We are glad to have you."},
}

func init() {
	sdk.Plugin(sdk.Info{
		Version: "1.0.0",
		HTTP:    []sdk.Need{{URL: defaultURL, Methods: []string{"POST"}, Secret: "mail_token"}},
	})
	sdk.Tool(sdk.Spec{Name: "notification_send", Description: "Send a templated message.", Effect: sdk.Write}, send)
}

func send(_ context.Context, in input) (output, error) {
	mail, ok := templates[in.Template]
	if !ok {
		return output{}, fmt.Errorf("there is no template %q", in.Template)
	}
	mail.From, mail.To = sdk.Config("sender"), in.Recipient
	body, err := json.Marshal(mail)
	if err != nil {
		return output{}, err
	}
	response, err := sdk.Fetch(sdk.Request{
		Method:  "POST",
		URL:     cmp.Or(sdk.Config("url"), defaultURL),
		Headers: map[string]string{"Content-Type": "application/json"},
		Body:    body,
	})
	if err != nil {
		return output{}, err
	}
	if response.Status/100 != 2 {
		return output{}, fmt.Errorf("the mail service answered with status %d", response.Status)
	}
	return output{mail.To, mail.Subject}, nil
}

func main() {}
