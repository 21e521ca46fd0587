// Package egress makes a guest's HTTP requests, within the grants of its
// capability. It adds secrets on the way out and scrubs them on the way back.
package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

const maxRedirects = 5

// A Session is the egress of one call. One goroutine uses it at a time.
type Session struct {
	Client *Client
	Plugin string
	Grants []capabilities.HTTPGrant
	// MaxBytes bounds the body of a request, and the decoded body of a response.
	MaxBytes int
	Announce grant.Announce
	Delegate Delegate

	used map[*capabilities.HTTPGrant]usage
}

// Delegate gives a request a new capability for the service at an origin, with a proof, and returns the capability's id.
type Delegate func(r *http.Request, origin string, body []byte) (id string, err error)

type usage struct{ requests, writes int }

// Do makes a request and follows its redirects, each as a request of its own.
func (s *Session) Do(ctx context.Context, guest sandbox.Request) (sandbox.Response, error) {
	method := cmp.Or(strings.ToUpper(guest.Method), http.MethodGet)
	request, err := http.NewRequestWithContext(ctx, method, guest.URL, bytes.NewReader(guest.Body))
	if err != nil {
		return sandbox.Response{}, grant.Deed{HTTP: true}.Refuse("its method or URL is malformed", "")
	}
	if request.Header, err = guestHeader(guest.Headers); err != nil {
		return sandbox.Response{}, deedOf(request).Refuse(err.Error(), "")
	}
	if len(guest.Body) > s.MaxBytes {
		return sandbox.Response{}, deedOf(request).OverLimit(fmt.Sprintf("its body is over %d bytes", s.MaxBytes), "limits.response")
	}
	if s.holdsSecret(guest) {
		return sandbox.Response{}, deedOf(request).Refuse(grant.HoldsSecret, "")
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

// holdsSecret finds a secret that a guest has come by, in spite of scrubbing.
func (s *Session) holdsSecret(guest sandbox.Request) bool {
	head := []byte(guest.URL)
	for name, value := range guest.Headers {
		head = fmt.Appendf(head, "\n%s: %s", name, value)
	}
	return s.Client.secrets.In(head) || s.Client.secrets.In(guest.Body)
}

func deedOf(r *http.Request) grant.Deed {
	return grant.Deed{HTTP: true, Action: r.Method[:min(len(r.Method), 20)], Target: withoutQuery(r.URL)}
}

func withoutQuery(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}
