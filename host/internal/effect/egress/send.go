package egress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
)

// ErrTooLarge is wrapped by the error for a response over the limit.
var ErrTooLarge = errors.New("the response is too large")

// hopper is a Session as the transport under the redirect logic. Secrets are
// added and scrubbed here, so that logic can never carry one to another hop.
type hopper Session

func (h *hopper) RoundTrip(guest *http.Request) (*http.Response, error) {
	s := (*Session)(h)
	r := guest.Clone(guest.Context())
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // It is in memory.
	}
	c, refusal := s.check(r, body)
	if refusal != nil {
		return nil, refuse(guest, refusal)
	}
	r.URL.Host, r.Host = c.target.authority(), ""
	hop := &Hop{Method: r.Method, URL: withoutQuery(r.URL), Query: r.URL.RawQuery, Write: c.write}
	if use := c.grant.Secret; use != nil {
		value, err := s.Client.secrets.Get(r.Context(), use.Name)
		if err != nil {
			return nil, err
		}
		hop.Secret = use.Name
		attach(r, use, value)
	}
	if err := s.Announce(hop, body); err != nil {
		return nil, err
	}
	s.Hops = append(s.Hops, hop)

	response, err := s.Client.send(r, body, c, hop)
	if atSocket, ok := errors.AsType[*Refusal](err); ok {
		return nil, refuse(guest, &Refusal{Reason: atSocket.Reason, Remedy: atSocket.Remedy})
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return s.receive(response, hop)
}

func attach(r *http.Request, use *capabilities.SecretUse, value string) {
	// A range would let the guest read an echoed secret in pieces too small to recognise.
	r.Header.Del("Range")
	r.Header.Del("Accept-Charset")
	switch {
	case use.Query != "":
		query := r.URL.Query()
		query.Set(use.Query, value)
		r.URL.RawQuery = strings.ReplaceAll(query.Encode(), "+", url.PathEscape(" "))
	case use.Basic != nil:
		r.SetBasicAuth(*use.Basic, value)
	default:
		r.Header.Set(use.Header, use.Prefix+value+use.Suffix)
	}
}

func (c *Client) send(r *http.Request, body []byte, cleared clearance, hop *Hop) (*http.Response, error) {
	if cleared.grant.Inbox {
		return c.inbox.deliver(hop, body)
	}
	// Nothing may resend a write. Go does so only if it can send the body again,
	// which it always can if there is none.
	r.Body, r.GetBody, r.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	transport := c.transports[route{private: cleared.grant.Private || cleared.target.literal(), single: cleared.write && len(body) == 0}]
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { hop.left.Store(true) }}
	return transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// A wholeBody is a response body that has been read and scrubbed.
type wholeBody struct {
	bytes.Reader
	content []byte
}

func (*wholeBody) Close() error { return nil }

// receive counts a request as answered only once the whole answer is there.
func (s *Session) receive(response *http.Response, hop *Hop) (*http.Response, error) {
	content, err := io.ReadAll(io.LimitReader(response.Body, int64(s.MaxBytes)+1))
	encoding := strings.Join(response.Header.Values("Content-Encoding"), "")
	switch {
	case err != nil:
		return nil, err
	case len(content) > s.MaxBytes:
		return nil, fmt.Errorf("%w: the limit is %d bytes (limits.response)", ErrTooLarge, s.MaxBytes)
	case len(content) > 0 && encoding != "" && encoding != "identity":
		return nil, errors.New("the response is in an encoding that was not asked for")
	}
	hop.Status = response.StatusCode

	secrets := s.Client.secrets
	body := &wholeBody{content: secrets.Scrub(content)}
	body.Reset(body.content)
	header := http.Header{}
	for name, values := range response.Header {
		if name == "Content-Length" && len(content) > 0 || secrets.InAnyCase(name) {
			continue
		}
		for _, value := range values {
			header.Add(name, secrets.ScrubText(value))
		}
	}
	return &http.Response{StatusCode: response.StatusCode, Header: header, Body: body, ContentLength: int64(len(body.content))}, nil
}
