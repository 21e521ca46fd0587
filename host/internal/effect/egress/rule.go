package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// Requests per call, unless a rule says otherwise.
const (
	defaultMaxWrites = 1
	defaultMaxReads  = 100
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

// NewRule checks a rule. Files that it pins are read from dir.
func NewRule(dir string, source config.HTTPRule, report *config.Report) *Rule {
	r := &Rule{source: source, pinned: map[string]string{}, grant: capabilities.HTTPGrant{
		Methods: source.Methods, Max: defaultMaxReads, MaxWrites: defaultMaxWrites,
		Read: source.Read, Private: source.Private, Inbox: source.Inbox,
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
		if err == nil && pattern.scheme == "http" && !pattern.loopback() {
			report.Errorf(source.URL.Place, "secret %s would cross the network in the clear; use https", source.Secret.Name)
		}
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

// Templates returns every template of the rule.
func (r *Rule) Templates() []config.Template {
	templates := []config.Template{r.source.URL}
	for _, field := range r.source.Fields {
		templates = append(templates, field.Value)
	}
	return templates
}

// Reads reports whether a method only reads.
func Reads(method string) bool { return method == http.MethodGet || method == http.MethodHead }

// For returns the rule as it applies to a tool, or nil if it gives that tool
// nothing. A read tool keeps only the methods that read.
func (r *Rule) For(tool *registry.Tool) *Rule {
	narrowed := *r
	if tool.Effect == api.Read && !r.grant.Read {
		narrowed.grant.Methods = slices.DeleteFunc(slices.Clone(r.grant.Methods), func(method string) bool { return !Reads(method) })
	}
	if len(narrowed.grant.Methods) == 0 || r.source.Tools != nil && !slices.Contains(r.source.Tools, tool.Name) {
		return nil
	}
	return &narrowed
}

// Values gives a call's value for a name in a template, or nil for an absent argument.
type Values func(name string) (any, error)

// A ValueError is a value that does not fit its place in a grant.
type ValueError struct{ name, need string }

func (e *ValueError) Error() string { return fmt.Sprintf("%q must be %s", e.name, e.need) }

var errAbsent = errors.New("an argument is absent")

// Grant fills in the rule's templates. It returns nil if the URL needs an absent argument.
func (r *Rule) Grant(values Values) (*capabilities.HTTPGrant, error) {
	grant := r.grant
	var err error
	if grant.URL, err = fill(r.source.URL, values, r.fitURL); errors.Is(err, errAbsent) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if r.source.Fields != nil {
		grant.Fields = map[string]capabilities.Field{}
	}
	for name, field := range r.source.Fields {
		var value any
		switch {
		case field.Any:
		case field.File != "":
			value = r.pinned[name]
		case field.Value.Whole():
			value, err = values(field.Value.Names[0])
		default:
			if value, err = fill(field.Value, values, func(_ int, text string) (string, error) { return text, nil }); errors.Is(err, errAbsent) {
				value, err = nil, nil
			}
		}
		if err != nil {
			return nil, err
		}
		bound := capabilities.Field{Any: field.Any}
		if value != nil {
			bound.Value = registry.Canonical(value)
		}
		if len(bound.Value) > maxInline {
			bound = capabilities.Field{Digest: capabilities.Digest(bound.Value)}
		}
		grant.Fields[name] = bound
	}
	return &grant, nil
}

func fill(template config.Template, values Values, fit func(i int, text string) (string, error)) (string, error) {
	texts := make([]string, len(template.Names))
	for i, name := range template.Names {
		value, err := values(name)
		if err != nil || value == nil {
			return "", cmp.Or(err, errAbsent)
		}
		text, ok := registry.Text(value)
		if !ok {
			return "", &ValueError{name, "text or a number"}
		}
		if texts[i], err = fit(i, text); err != nil {
			return "", err
		}
	}
	return template.Join(texts), nil
}

var hostLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)

// fitURL keeps a value within one label or segment. Escaped, a * is no wildcard.
func (r *Rule) fitURL(i int, text string) (string, error) {
	name := r.source.URL.Names[i]
	if inHost(r.source.URL, i) && !hostLabel.MatchString(text) {
		return "", &ValueError{name, "one label of a host name: letters, digits and dashes"}
	}
	if len(text) > maxInline || !plainSegment(text) {
		return "", &ValueError{name, "one segment of a path: 1 to 2048 bytes, not dots alone, and with no slash"}
	}
	return url.PathEscape(text), nil
}
