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
	"github.com/toolgate/toolgate/host/internal/effect/grant"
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
func (s *Session) check(r *http.Request, body []byte) (clearance, error) {
	deed := deedOf(r)
	t, err := parseTarget(r.URL, false)
	if err != nil {
		return clearance{}, deed.Refuse(err.Error(), "")
	}
	i := slices.IndexFunc(s.Grants, func(g capabilities.HTTPGrant) bool {
		if !slices.Contains(g.Methods, r.Method) {
			return false
		}
		pattern, err := parsePattern(g.URL)
		return err == nil && matches(pattern, t)
	})
	if i < 0 {
		refusal := deed.Refuse(grant.NotGranted, fmt.Sprintf("http: [{url: %.500q, methods: [%s]}]", deed.Target, deed.Action))
		refusal.Write = !Reads(r.Method)
		return clearance{}, refusal
	}
	c := clearance{&s.Grants[i], t, !Reads(r.Method) && !s.Grants[i].Read}
	if err := checkContent(c.grant, r, body); err != nil {
		return c, deed.Refuse(err.Error(), "")
	}
	if err := checkFields(c.grant, r, body); err != nil {
		return c, deed.Refuse(err.Error(), "change fields on the grant for "+c.grant.URL)
	}
	if !s.count(c) {
		return c, deed.Refuse(grant.UsedUp, "raise max on the grant for "+c.grant.URL)
	}
	return c, nil
}

func checkContent(g *capabilities.HTTPGrant, r *http.Request, body []byte) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	switch {
	case err != nil && (g.Fields != nil || g.Secret != nil && g.Secret.Query != "") || strings.Contains(r.URL.RawQuery, " "):
		return errors.New("its query is malformed")
	case query.Has("_method"):
		return errors.New("_method would override its method")
	case len(body) > 0 && Reads(r.Method):
		return errors.New("a request with this method has no body")
	}
	return nil
}

func (s *Session) count(c clearance) (allowed bool) {
	used := s.used[c.grant]
	used.requests++
	if c.write {
		used.writes++
	}
	if used.requests > c.grant.Max || used.writes > c.grant.MaxWrites {
		return false
	}
	if s.used == nil {
		s.used = map[*capabilities.HTTPGrant]usage{}
	}
	s.used[c.grant] = used
	return true
}
