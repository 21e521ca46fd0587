package egress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/secret"
)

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
	c, err := s.check(r, body)
	if err != nil {
		return nil, err
	}
	r.URL.Host, r.Host = c.target.authority(), ""
	last := s.persist(r.Context(), deedOf(r), c, func() answer { return s.try(r.Clone(r.Context()), body, c) })
	return last.response, last.err
}

// try makes a request once, as an effect of its own.
func (s *Session) try(r *http.Request, body []byte, c clearance) answer {
	hop, query := &grant.Act{Deed: deedOf(r), Write: c.write}, r.URL.RawQuery
	if err := s.vouch(r, body, c, hop); err != nil {
		return answer{err: err}
	}
	if err := s.Announce(hop, append([]byte(query+"\n"), body...)); err != nil {
		return answer{err: err}
	}
	// A plugin's own key could suppress another user's write, or fetch its answer.
	if hop.IdempotencyKey != "" {
		r.Header.Set("Idempotency-Key", hop.IdempotencyKey)
	}
	response, err := s.exchange(r, body, c, hop, query) //nolint:bodyclose // It is in memory by now.
	_, refused := errors.AsType[*grant.Refusal](err)
	_, lacking := errors.AsType[*secret.UnavailableError](err)
	return answer{response, err, !refused && !lacking}
}

// vouch gives a request the credential of its grant.
func (s *Session) vouch(r *http.Request, body []byte, c clearance, hop *grant.Act) (err error) {
	if use := c.grant.Secret; use != nil {
		hop.Secret = use.Name
		return s.Client.attach(r, use)
	}
	if c.grant.Capability {
		hop.Capability, err = s.Delegate(r, c.target.origin(), body)
	}
	return err
}

func (s *Session) exchange(r *http.Request, body []byte, c clearance, hop *grant.Act, query string) (response *http.Response, err error) {
	if c.grant.Inbox {
		response, err = s.Client.inbox.deliver(hop, query, body)
	} else {
		response, err = s.Client.send(r, body, c, hop)
	}
	if atSocket, ok := errors.AsType[*grant.Refusal](err); ok {
		return nil, hop.Refuse(atSocket.Reason, atSocket.Remedy)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized && hop.Secret != "" {
		s.Client.secrets.Rejected(hop.Secret)
	}
	return s.receive(response, hop)
}

// schemeBefore is what a guest may put before a placeholder, such as "Bearer " or
// "Token token=". With more freedom, it could make a service echo a part of the secret.
var schemeBefore = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9-]{0,23} )?([A-Za-z][\w-]{0,15}=)?$`)

func (c *Client) attach(r *http.Request, use *capabilities.SecretUse) error {
	prefix := use.Prefix
	if before, after, found := strings.Cut(r.Header.Get(use.Header), secret.Placeholder(use.Name)); found && use.Placeholder {
		// A service decodes Basic, and may echo what comes out.
		if prefix = before; after != "" || !schemeBefore.MatchString(before) || strings.HasPrefix(strings.ToLower(before), "basic ") {
			return deedOf(r).Refuse("its "+use.Header+" header has more than a scheme beside the placeholder", "give the secret a format, or basic")
		}
	}
	value, err := c.secrets.Get(r.Context(), use.Name)
	if err != nil {
		return err
	}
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
		r.Header.Set(use.Header, prefix+value+use.Suffix)
	}
	return nil
}

func (c *Client) send(r *http.Request, body []byte, cleared clearance, hop *grant.Act) (*http.Response, error) {
	// Nothing may resend a write. Go does so only if it can send the body again,
	// which it always can if there is none.
	r.Body, r.GetBody, r.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	way := route{private: cleared.grant.Private || cleared.target.literal(), single: cleared.write && len(body) == 0}
	return c.roundTrip(r, way, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { hop.Leave() }})
}

// A wholeBody is a response body that has been read and scrubbed.
type wholeBody struct {
	bytes.Reader
	content []byte
}

func (*wholeBody) Close() error { return nil }

// receive counts a request as answered only once the whole answer is there.
func (s *Session) receive(response *http.Response, hop *grant.Act) (*http.Response, error) {
	content, err := io.ReadAll(io.LimitReader(response.Body, int64(s.MaxBytes)+1))
	encoding := strings.Join(response.Header.Values("Content-Encoding"), "")
	switch {
	case err != nil:
		return nil, err
	case len(content) > s.MaxBytes:
		return nil, hop.OverLimit(fmt.Sprintf("the response is too large; the limit is %d bytes", s.MaxBytes), "limits.response")
	case len(content) > 0 && encoding != "" && encoding != "identity":
		return nil, errors.New("the response is in an encoding that was not asked for")
	}
	// A gateway that reports having got no answer is no answer.
	if hop.Status = response.StatusCode; hop.Status != http.StatusBadGateway && hop.Status != http.StatusGatewayTimeout {
		hop.Outcome = fmt.Sprintf("sent, and answered with status %d", hop.Status)
	}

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
