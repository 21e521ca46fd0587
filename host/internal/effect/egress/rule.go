package egress

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// maxInline is the longest value that a capability spells out.
const maxInline = 2048

// A Rule is an http grant from the settings, checked and waiting for a call's values.
type Rule struct {
	source config.HTTPRule
	grant  capabilities.HTTPGrant
	// pinned holds the content of the fields that are bound to a file.
	pinned map[string]string
}

// NewRule checks a rule. Files that it pins are read from dir. placeholders
// names the secrets that have one in the plugin's config.
func NewRule(dir string, source config.HTTPRule, placeholders []string, report *config.Report) *Rule {
	r := &Rule{source: source, pinned: map[string]string{}, grant: capabilities.HTTPGrant{
		Methods: source.Methods, Max: grant.DefaultMaxReads, MaxWrites: grant.DefaultMaxWrites,
		Read: source.Read, Private: source.Private, Inbox: source.Inbox, Capability: source.Capability,
	}}
	if source.Methods == nil {
		r.grant.Methods = []string{http.MethodGet, http.MethodHead}
	}
	if source.Max != nil {
		r.grant.Max, r.grant.MaxWrites = *source.Max, *source.Max
	}
	pattern, err := parsePattern(source.URL.Join(slices.Repeat([]string{"x"}, len(source.URL.Names))))
	if err != nil {
		report.Errorf(source.URL.Place, "this url cannot be granted: %v", err)
	} else if len(source.URL.Names) > 0 && !fixedDomain(source.URL) {
		report.Errorf(source.URL.Place, "a value could choose the whole host; end it in a fixed domain, as in https://{tenant}.example.com")
	}
	if source.Secret != nil {
		r.grant.Secret = secretUse(source.Secret, report)
		// A format is the operator's last word on the header.
		r.grant.Secret.Placeholder = slices.Contains(placeholders, source.Secret.Name) && r.grant.Secret.Header != "" && source.Secret.Format == ""
		if err == nil && pattern.inTheClear() {
			report.Errorf(source.URL.Place, "secret %s would cross the network in the clear; use https", source.Secret.Name)
		}
	}
	if at := source.Place.At("capability"); source.Capability && source.Secret != nil {
		report.Errorf(at, "a capability goes in place of a secret; keep one of them")
	} else if source.Capability && err == nil && pattern.inTheClear() {
		report.Errorf(at, "a capability would cross the network in the clear; use https")
	}
	for name, field := range source.Fields {
		if field.File != "" {
			content, err := config.ReadText(dir, field.File, 1<<20)
			if err != nil {
				report.Errorf(field.Place, "%v", err)
			}
			r.pinned[name] = string(content)
		}
	}
	return r
}

// inHost reports whether the template's i-th name comes before the path.
func inHost(pattern config.Template, i int) bool {
	return strings.Count(strings.Join(pattern.Texts[:i+1], ""), "/") < len("///")
}

var domainSuffix = regexp.MustCompile(`^[^/]*\.[^/.]+\.[^/.]+`)

func fixedDomain(pattern config.Template) bool {
	last := -1
	for i := range pattern.Names {
		if inHost(pattern, i) {
			last = i
		}
	}
	return last < 0 || domainSuffix.MatchString(pattern.Texts[last+1])
}

var secretSlot = regexp.MustCompile(`\{(?:secret)?\}|%s`)

func secretUse(s *config.SecretUse, report *config.Report) *capabilities.SecretUse {
	use := &capabilities.SecretUse{Name: s.Name, Query: s.Query, Basic: s.Basic}
	inHeader := s.Header != "" || s.Format != ""
	if inHeader && s.Query != "" || s.Basic != nil && (inHeader || s.Query != "") {
		report.Errorf(s.Place, "a secret goes in one place; keep header, query or basic")
	}
	if s.Basic != nil && (*s.Basic == "true" || strings.Contains(*s.Basic, ":")) {
		report.Errorf(s.Place.At("basic"), "basic is the user name that has the secret as its password, as in basic: api")
	}
	if s.Query != "" || s.Basic != nil {
		return use
	}
	format := cmp.Or(s.Format, "{secret}")
	if !inHeader {
		format = "Bearer {secret}"
	}
	use.Header = http.CanonicalHeaderKey(cmp.Or(s.Header, "Authorization"))
	if !httpguts.ValidHeaderFieldName(use.Header) || reservedHeader(use.Header) {
		report.Errorf(s.Place.At("header"), "%q cannot carry a secret; name a header such as X-Api-Key", s.Header)
	}
	if parts := secretSlot.Split(format, -1); len(parts) == 2 && httpguts.ValidHeaderFieldValue(format) {
		use.Prefix, use.Suffix = parts[0], parts[1]
	} else {
		report.Errorf(s.Place.At("format"), `format is one line with one {secret}, as in "Token {secret}"`)
	}
	return use
}

// Templates implements grant.Rule.
func (r *Rule) Templates() []config.Template {
	templates := []config.Template{r.source.URL}
	for _, field := range r.source.Fields {
		templates = append(templates, field.Value)
	}
	return templates
}

// Reads reports whether a method only reads.
func Reads(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// For implements grant.Rule. A read tool keeps only the methods that read.
func (r *Rule) For(tool *registry.Tool) grant.Rule {
	narrowed := *r
	if tool.Effect == api.Read && !r.grant.Read {
		narrowed.grant.Methods = slices.DeleteFunc(slices.Clone(r.grant.Methods), func(method string) bool { return !Reads(method) })
	}
	if len(narrowed.grant.Methods) == 0 || !grant.Covers(r.source.Tools, tool) {
		return nil
	}
	return &narrowed
}

// Reach implements grant.Rule. Even a URL that only reads can carry data out.
func (*Rule) Reach() grant.Reach { return grant.LetsOut }

// Grant implements grant.Rule. It grants nothing if the URL needs an absent argument.
func (r *Rule) Grant(values grant.Values, to *capabilities.Grants) (err error) {
	g := r.grant
	if g.URL, err = values.Fill(r.source.URL, r.fitURL); errors.Is(err, grant.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	if r.source.Fields != nil {
		g.Fields = map[string]capabilities.Field{}
	}
	for name, field := range r.source.Fields {
		bound := capabilities.Field{Any: field.Any}
		if field.File != "" {
			bound.Value = registry.Canonical(r.pinned[name])
		} else if !field.Any {
			if bound.Value, err = values.Bind(field.Value); err != nil {
				return err
			}
		}
		if len(bound.Value) > maxInline {
			bound = capabilities.Field{Digest: capabilities.Digest(bound.Value)}
		}
		g.Fields[name] = bound
	}
	to.HTTP = append(to.HTTP, g)
	return nil
}

var hostLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)

// fitURL keeps a value within one label or segment. Escaped, a * is no wildcard.
func (r *Rule) fitURL(i int, text string) (string, error) {
	name := r.source.URL.Names[i]
	if inHost(r.source.URL, i) && !hostLabel.MatchString(text) {
		return "", grant.Misfit(name, "one label of a host name: letters, digits and dashes")
	}
	if len(text) > maxInline || !plainSegment(text) {
		return "", grant.Misfit(name, "one segment of a path: 1 to 2048 bytes, not dots alone, and with no slash")
	}
	return url.PathEscape(text), nil
}
