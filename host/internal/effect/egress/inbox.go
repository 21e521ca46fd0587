package egress

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
)

// A Delivery is a request that went to the inbox. It has no headers, and so no secret.
type Delivery struct {
	Time   time.Time `json:"time"`
	Method string    `json:"method"`
	URL    string    `json:"url"`
	// Body is the request's JSON, or its text as a JSON string.
	Body jsontext.Value `json:"body"`
}

// An Inbox is a file of deliveries, one to a line. It stands in for a service
// while a workspace is tried out.
type Inbox string

func (i Inbox) deliver(hop *grant.Act, query string, body []byte) (*http.Response, error) {
	delivery := Delivery{Time: time.Now().UTC(), Method: hop.Action, URL: hop.Target, Body: body}
	if query != "" {
		delivery.URL += "?" + query
	}
	if !delivery.Body.IsValid() {
		delivery.Body, _ = jsontext.AppendQuote(nil, body)
	}
	line, err := json.Marshal(delivery, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(string(i), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	hop.Leave()
	_, err = file.Write(append(line, '\n'))
	return &http.Response{
		StatusCode: http.StatusAccepted,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader([]byte("{}"))),
	}, errors.Join(err, file.Close())
}

// List streams the deliveries, oldest first.
func (i Inbox) List(each func(Delivery) error) error {
	file, err := os.Open(string(i))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for decoder := jsontext.NewDecoder(bufio.NewReader(file)); ; {
		var delivery Delivery
		if err := json.UnmarshalDecode(decoder, &delivery); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := each(delivery); err != nil {
			return err
		}
	}
}
