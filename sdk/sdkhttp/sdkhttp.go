// Package sdkhttp lets ordinary Go API clients run in a plugin. It is apart
// from package sdk because net/http makes a module much larger.
//
// Importing it also sets http.DefaultTransport in a built plugin, which has no
// other way to the network.
package sdkhttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

// Client sends its requests through the host.
var Client = &http.Client{Transport: Transport{}}

func init() {
	if runtime.GOOS == "wasip1" {
		http.DefaultTransport = Transport{}
	}
}

// Transport is an http.RoundTripper on sdk.Fetch. The host follows redirects,
// decompresses answers and adds secrets.
type Transport struct{}

// RoundTrip implements http.RoundTripper.
func (Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	request := sdk.Request{Method: r.Method, URL: r.URL.String(), Headers: map[string]string{}}
	for name, values := range r.Header {
		request.Headers[name] = strings.Join(values, ", ")
	}
	if r.Body != nil {
		body, err := io.ReadAll(r.Body)
		if err := errors.Join(err, r.Body.Close()); err != nil {
			return nil, err
		}
		request.Body = body
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer, err := sdk.Fetch(request)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, value := range answer.Headers {
		header.Set(name, value)
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", answer.Status, http.StatusText(answer.Status)),
		StatusCode:    answer.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(answer.Body)),
		ContentLength: int64(len(answer.Body)),
		Request:       r,
	}, nil
}
