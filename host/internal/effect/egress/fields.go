package egress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// A fieldCheck holds a request's fields to a grant. Names match exactly, so one
// in another letter case is unlisted.
type fieldCheck struct {
	allowed map[string]capabilities.Field
	seen    map[string]bool
}

// checkFields looks for a bound field in one place only. Or a plugin could move
// it to where the service does not look, which is as good as leaving it out.
func checkFields(g *capabilities.HTTPGrant, r *http.Request, body []byte) error {
	if g.Fields == nil {
		return nil
	}
	query, usual := r.URL.Query(), inQuery
	if g.Secret != nil && g.Secret.Query != "" {
		query.Del(g.Secret.Query) // The host replaces it.
	}
	if r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		usual = inBody
	}
	ofQuery, ofBody := fieldsIn(inQuery, usual, g.Fields), fieldsIn(inBody, usual, g.Fields)
	if err := cmp.Or(ofQuery.form(query), ofQuery.missing()); err != nil {
		return fmt.Errorf("in the query, %w", err)
	}
	if err := cmp.Or(ofBody.body(r.Header, body), ofBody.missing()); err != nil {
		return fmt.Errorf("in the body, %w", err)
	}
	return nil
}

// A field's name may start with its place.
const inQuery, inBody = "query:", "body:"

func fieldsIn(place, usual string, allowed map[string]capabilities.Field) fieldCheck {
	c := fieldCheck{map[string]capabilities.Field{}, map[string]bool{}}
	for name, rule := range allowed {
		_, spelledOut := allowed[place+name]
		if own, ok := strings.CutPrefix(name, place); ok {
			c.allowed[own] = rule
		} else if !spelledOut && !strings.HasPrefix(name, inQuery) && !strings.HasPrefix(name, inBody) && (rule.Any || place == usual) {
			c.allowed[name] = rule
		}
	}
	return c
}

// missing refuses a request without a bound field, such as a tenant, which could widen it.
func (c fieldCheck) missing() error {
	for _, name := range slices.Sorted(maps.Keys(c.allowed)) {
		if rule := c.allowed[name]; (rule.Value != nil || rule.Digest != "") && !c.seen[name] {
			return fmt.Errorf("field %q is bound to this call, and is missing", name)
		}
	}
	return nil
}

var formLike = regexp.MustCompile(`(?i)form-urlencoded|\bform-data`)

func (c fieldCheck) body(header http.Header, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", "application/json") // So that the service reads it as it is read here.
	}
	media, parameters, err := mime.ParseMediaType(header.Get("Content-Type"))
	if charset := parameters["charset"]; err != nil || header.Get("Content-Encoding") != "" || charset != "" && !strings.EqualFold(charset, "utf-8") {
		return errors.New("only uncompressed UTF-8 can be checked for its fields")
	}
	switch {
	case media == "application/x-www-form-urlencoded":
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return errors.New("the form is not valid")
		}
		return c.form(form)
	case formLike.MatchString(header.Get("Content-Type")):
		// A service that matches the type loosely would find fields inside a JSON string.
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		value, err := registry.Parse(body)
		if err != nil {
			return err
		}
		return c.children("", value)
	}
	return errors.New("only JSON or a form can be checked for its fields")
}

func (c fieldCheck) form(values url.Values) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			if err := c.field(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// children checks the members of an object, or the items of a list by their index.
func (c fieldCheck) children(prefix string, value any) error {
	members, isObject := value.(map[string]any)
	if items, isList := value.([]any); isList {
		members = make(map[string]any, len(items))
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
	} else if !isObject {
		return fmt.Errorf("field %.100q is not listed in the grant", strings.TrimSuffix(prefix, "."))
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		name := prefix + key
		_, listed := c.allowed[name]
		var err error
		switch {
		case strings.Contains(key, ".") && !c.allowed[name].Any:
			err = fmt.Errorf("the key %.100q could be taken for a nested field", key)
		case !listed && c.listsUnder(name+"."):
			err = c.children(name+".", members[key])
		default:
			err = c.field(name, members[key])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c fieldCheck) listsUnder(prefix string) bool {
	for name := range c.allowed {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func (c fieldCheck) field(name string, value any) error {
	rule, listed := c.allowed[name]
	switch {
	case !listed:
		return fmt.Errorf("field %.100q is not listed in the grant", name)
	case rule.Any:
		return nil
	case c.seen[name]:
		return fmt.Errorf("field %q appears twice", name)
	case !equal(rule, value):
		return fmt.Errorf("field %q differs from what this call is bound to", name)
	}
	c.seen[name] = true
	return nil
}

// equal compares single values as text, since a form has no other type.
func equal(bound capabilities.Field, value any) bool {
	if bound.Value == nil {
		return bound.Digest == capabilities.Digest(registry.Canonical(value))
	}
	want, err := registry.Parse(bound.Value)
	if wantText, ok := registry.Text(want); ok {
		text, ok := registry.Text(value)
		return ok && text == wantText
	}
	return err == nil && bytes.Equal(registry.Canonical(want), registry.Canonical(value))
}
