// Package egress makes a guest's HTTP requests, within the grants of its
// capability. It adds secrets on the way out and scrubs them on the way back.
package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

const maxRedirects = 5

// A Client holds the connections that all calls share. It keeps no cookies.
type Client struct {
	transports map[route]*http.Transport
	secrets    *secret.Secrets
	inbox      Inbox
}

// NewClient returns a Client.
func NewClient(network Network, secrets *secret.Secrets, inbox Inbox) *Client {
	c := &Client{map[route]*http.Transport{}, secrets, inbox}
	for _, r := range []route{{}, {private: true}, {single: true}, {private: true, single: true}} {
		c.transports[r] = newTransport(network, r)
	}
	return c
}

// Close drops idle connections.
func (c *Client) Close() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

// A Refusal is a request that the grants do not allow.
type Refusal struct {
	// Method and URL are those of the request, or of the redirect that was refused.
	// Both are empty if the request could not be read.
	Method, URL string
	Reason      string
	// Remedy tells the operator what would allow it.
	Remedy string
}

func (r *Refusal) Error() string {
	return cmp.Or(strings.TrimSpace(r.Method+" "+r.URL), "the request") + " is refused: " + r.Reason
}

// A Hop is one request that passed the checks. A redirect makes another.
type Hop struct {
	// URL and Query are as the guest wrote them, and so have no secret.
	Method, URL, Query string
	Secret             string
	Write              bool
	// Status is 0 until an answer comes.
	Status int
	left   atomic.Bool
}

// Left reports whether any of the request may have reached the service.
func (h *Hop) Left() bool { return h.left.Load() }

// A Session is the egress of one call. One goroutine uses it at a time.
type Session struct {
	Client *Client
	Grants []capabilities.HTTPGrant
	// MaxBytes bounds the body of a request, and the decoded body of a response.
	MaxBytes int
	// Announce runs before each hop leaves, and can stop it.
	Announce func(hop *Hop, body []byte) error

	Hops []*Hop
	used map[*capabilities.HTTPGrant]usage
}

type usage struct{ requests, writes int }

// Do makes a request and follows its redirects, each as a request of its own.
func (s *Session) Do(ctx context.Context, guest sandbox.Request) (sandbox.Response, error) {
	method := cmp.Or(strings.ToUpper(guest.Method), http.MethodGet)
	request, err := http.NewRequestWithContext(ctx, method, guest.URL, bytes.NewReader(guest.Body))
	if err != nil {
		return sandbox.Response{}, &Refusal{Reason: "its method or URL is malformed"}
	}
	if request.Header, err = guestHeader(guest.Headers); err != nil {
		return sandbox.Response{}, refuse(request, &Refusal{Reason: err.Error()})
	}
	client := http.Client{Transport: (*hopper)(s), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer")
		if len(via) > maxRedirects {
			return errors.New("there are too many redirects")
		}
		return nil
	}}
	response, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return sandbox.Response{}, wrapped.Err
	}
	defer response.Body.Close()
	answer := sandbox.Response{Status: response.StatusCode, Headers: map[string]string{}}
	for name, values := range response.Header {
		answer.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	if body, ok := response.Body.(*wholeBody); ok {
		answer.Body = body.content
	}
	return answer, nil
}

// refuse says which request a refusal is for.
func refuse(r *http.Request, refusal *Refusal) *Refusal {
	const longest = 500
	text := withoutQuery(r.URL)
	refusal.Method, refusal.URL = r.Method[:min(len(r.Method), 20)], text[:min(len(text), longest)]
	return refusal
}

func withoutQuery(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}
