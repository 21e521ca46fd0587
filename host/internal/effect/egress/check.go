package egress

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgate/toolgate/capabilities"
)

// reservedHeaders would change where a request goes, how it is framed, or which method or path it means.
var reservedHeaders = []string{
	"host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect", "http2-settings",
	"x-http-method", "x-http-method-override", "x-method-override",
	"forwarded", "x-host", "x-original-url", "x-original-uri", "x-rewrite-url", "x-real-ip",
}

func reservedHeader(name string) bool {
	// Many servers read an underscore as a dash.
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	return slices.Contains(reservedHeaders, name) || strings.HasPrefix(name, "proxy-") || strings.HasPrefix(name, "x-forwarded-")
}

func guestHeader(given map[string]string) (http.Header, error) {
	header := http.Header{}
	for name, value := range given {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || reservedHeader(name) || header.Values(name) != nil {
			return nil, fmt.Errorf("a plugin may not set the header %.100q like this", name)
		}
		header.Set(name, value)
	}
	// The host owns these, so that scrubbing sees decoded text.
	header.Del("Accept-Encoding")
	header.Del("Content-Length")
	return header, nil
}

// A clearance is a request that a grant allows.
type clearance struct {
	grant  *capabilities.HTTPGrant
	target target
	write  bool
}

// check finds the grant that decides a request, holds the request to it, and counts it.
func (s *Session) check(r *http.Request, body []byte) (clearance, *Refusal) {
	t, err := parseTarget(r.URL, false)
	if err != nil {
		return clearance{}, &Refusal{Reason: err.Error()}
	}
	i := slices.IndexFunc(s.Grants, func(g capabilities.HTTPGrant) bool {
		if !slices.Contains(g.Methods, r.Method) {
			return false
		}
		pattern, err := parsePattern(g.URL)
		return err == nil && matches(pattern, t)
	})
	if i < 0 {
		return clearance{}, &Refusal{Reason: "no grant of this call allows it", Remedy: fmt.Sprintf("http: [{url: %q, methods: [%s]}]", withoutQuery(r.URL), r.Method)}
	}
	c := clearance{&s.Grants[i], t, !Reads(r.Method) && !s.Grants[i].Read}
	if err := s.checkContent(c.grant, r, body); err != nil {
		return c, &Refusal{Reason: err.Error()}
	}
	return c, s.count(c)
}

func (s *Session) checkContent(grant *capabilities.HTTPGrant, r *http.Request, body []byte) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	switch {
	case err != nil && (grant.Fields != nil || grant.Secret != nil && grant.Secret.Query != "") || strings.Contains(r.URL.RawQuery, " "):
		return errors.New("its query is malformed")
	case query.Has("_method"):
		return errors.New("_method would override its method")
	case len(body) > 0 && Reads(r.Method):
		return errors.New("a request with this method has no body")
	case len(body) > s.MaxBytes:
		return fmt.Errorf("its body is over %d bytes (limits.response)", s.MaxBytes)
	case grant.Fields == nil:
		return nil
	}
	if grant.Secret != nil && grant.Secret.Query != "" {
		query.Del(grant.Secret.Query) // The host replaces it.
	}
	return checkFields(grant.Fields, query, r.Header, body)
}

func (s *Session) count(c clearance) *Refusal {
	used := s.used[c.grant]
	used.requests++
	if c.write {
		used.writes++
	}
	switch {
	case used.requests > c.grant.Max || used.writes > c.grant.MaxWrites:
		return &Refusal{Reason: "this call has made as many such requests as its grant allows", Remedy: "raise max on the grant for " + c.grant.URL}
	case c.write && s.Unanswered() != nil:
		return &Refusal{Reason: "an earlier write of this call has no answer"}
	}
	if s.used == nil {
		s.used = map[*capabilities.HTTPGrant]usage{}
	}
	s.used[c.grant] = used
	return nil
}

// Wrote returns the last write that left, or nil.
func (s *Session) Wrote() *Hop {
	for _, hop := range slices.Backward(s.Hops) {
		if hop.Write && hop.Left() {
			return hop
		}
	}
	return nil
}

// Unanswered returns a write that left and has no answer, or nil. A gateway that
// reports having got none is no answer. No write follows such a one.
func (s *Session) Unanswered() *Hop {
	if hop := s.Wrote(); hop != nil && slices.Contains([]int{0, http.StatusBadGateway, http.StatusGatewayTimeout}, hop.Status) {
		return hop
	}
	return nil
}
