package registry

import (
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/cedar-policy/cedar-go/types"
	"golang.org/x/net/idna"

	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	// ToolType is the type of a tool as an entity.
	ToolType        = "Tool"
	maxResources    = 256
	maxResourceSize = 2048
	// MaxPathDepth bounds the folders that a path is in.
	MaxPathDepth = 64
)

var normalisers = map[string]func(string) (string, error){
	"":             func(id string) (string, error) { return id, nil },
	"lowercase":    func(id string) (string, error) { return lowercase(id), nil },
	"email_domain": emailDomain,
	"url_host":     urlHost,
	"path":         cleanPath,
}

// Spelling returns an entity's id as this tool's calls would name it.
func (t *Tool) Spelling(id string) string {
	normalise := normalisers[t.Resource.As]
	if t.Resource.As == "email_domain" || t.Resource.As == "url_host" {
		normalise = Hostname
	}
	if spelled, err := normalise(strings.TrimSpace(id)); err == nil && t.Resource.As != "" {
		return spelled
	}
	return id
}

func (t *Tool) checkResource(report *config.Report) {
	if t.Resource == nil {
		return
	}
	if _, err := types.NewEntityType(t.Resource.Type); err != nil || t.Resource.Type == "Action" {
		report.Errorf(t.Resource.Place.At("type"), "%q cannot be a type of resource; use a name such as Domain", t.Resource.Type)
	}
	if len(t.Resource.ID) == 0 {
		report.Errorf(t.Resource.Place.At("id"), `id is empty; give a template such as "{recipient}"`)
	}
	for _, id := range t.Resource.ID {
		arrays := 0
		for _, name := range id.Names {
			shape, err := t.Argument(name)
			if err != nil {
				report.Errorf(id.Place, "%v", err)
			} else if shape.Type == "array" {
				arrays++
			}
		}
		if arrays > 1 {
			report.Errorf(id.Place, "this id has two list arguments; give each an id of its own")
		}
	}
}

// Entity is the resource of a tool that names none.
func (t *Tool) Entity() types.EntityUID { return types.NewEntityUID(ToolType, types.String(t.Name)) }

// ResourceType is the type of what the tool's calls are about.
func (t *Tool) ResourceType() types.EntityType {
	if t.Resource == nil {
		return ToolType
	}
	return types.EntityType(t.Resource.Type)
}

// Resources returns what a call is about: at least one entity, each only once.
func (t *Tool) Resources(arguments *Arguments) ([]types.EntityUID, error) {
	if t.Resource == nil {
		return []types.EntityUID{t.Entity()}, nil
	}
	var resources []types.EntityUID
	var named []string
	for _, template := range t.Resource.ID {
		named = append(named, template.Names...)
		ids, err := fill(template, arguments, normalisers[t.Resource.As])
		if err != nil {
			return nil, fmt.Errorf("%s %w", nameArguments(template.Names, " with "), err)
		}
		for _, id := range ids {
			if uid := types.NewEntityUID(t.ResourceType(), types.String(id)); !slices.Contains(resources, uid) {
				resources = append(resources, uid)
			}
		}
	}
	if len(resources) == 0 {
		return nil, fmt.Errorf("%s must have a value, since policy decides by it", nameArguments(named, " or "))
	}
	return resources, nil
}

func nameArguments(names []string, separator string) string {
	return `argument "` + strings.Join(names, `"`+separator+`"`) + `"`
}

// fill returns the ids that a template stands for. If all of its arguments are absent, there is none.
func fill(template config.Template, arguments *Arguments, normalise func(string) (string, error)) ([]string, error) {
	rows := [][]string{nil}
	absent := 0
	for i, name := range template.Names {
		value := arguments.Lookup(name)
		items, isList := value.([]any)
		if !isList && value != nil {
			items = []any{value}
		}
		if len(items) == 0 {
			absent++
		}
		if len(rows)*len(items) > maxResources {
			return nil, fmt.Errorf("names more than %d resources", maxResources)
		}
		var longer [][]string
		for _, item := range items {
			text, ok := Text(item)
			if !ok {
				return nil, errors.New("must be text or a number")
			}
			// Otherwise a/b with c, and a with b/c, would be one resource.
			if separator := template.Texts[i+1]; i+1 < len(template.Names) && separator != "" && strings.Contains(text, separator) {
				return nil, fmt.Errorf("is ambiguous: %q must not contain %q", name, separator)
			}
			for _, row := range rows {
				longer = append(longer, append(slices.Clip(row), text))
			}
		}
		rows = longer
	}
	if absent > 0 && absent < len(template.Names) {
		return nil, errors.New("must be given whole")
	}
	ids := make([]string, len(rows))
	for i, row := range rows {
		id := template.Join(row)
		if id == "" || len(id) > maxResourceSize || strings.ContainsFunc(id, unicode.IsControl) {
			return nil, fmt.Errorf("must have 1 to %d bytes and no control character", maxResourceSize)
		}
		var err error
		if ids[i], err = normalise(id); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// lowercase never turns a look-alike, such as the Kelvin sign, into the ASCII letter.
func lowercase(text string) string {
	return strings.Map(func(r rune) rune {
		if lower := unicode.ToLower(r); r <= unicode.MaxASCII || lower > unicode.MaxASCII {
			return lower
		}
		return r
	}, text)
}

// emailDomain takes only a bare address. Quotes, lists, comments and routing by
// % or ! can each make a mail server deliver to another domain than the last.
func emailDomain(address string) (string, error) {
	bare := strings.TrimSuffix(address, ".")
	local, domain, _ := strings.Cut(bare, "@")
	if parsed, err := mail.ParseAddress(bare); err != nil || parsed.Address != bare || strings.ContainsAny(local, "%!") || strings.Contains(local, "=?") {
		return "", errors.New("must be one plain e-mail address, such as name@corp.example")
	}
	return Hostname(domain)
}

func urlHost(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || strings.Contains(text, `\`) {
		return "", errors.New("must be a full URL, with no user name or backslash")
	}
	return Hostname(u.Hostname())
}

var hostnames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true), idna.StrictDomainName(false))

// Hostname returns a host's one spelling: lower-case ASCII with no final dot. It
// refuses a name that other software could take for a different host.
func Hostname(name string) (string, error) {
	if address, err := netip.ParseAddr(name); err == nil && address.Zone() == "" && !address.Is4In6() {
		return address.String(), nil
	}
	invalid := errors.New("must have a valid host name")
	name = lowercase(strings.TrimSuffix(name, "."))
	ascii, err := hostnames.ToASCII(name)
	if err != nil || strings.Trim(ascii, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" || strings.HasSuffix(ascii, ".") {
		return "", invalid
	}
	// A last label that is a number makes 0x7f.1 or 2130706433 an address to many resolvers.
	if last := ascii[strings.LastIndexByte(ascii, '.')+1:]; strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		return "", invalid
	}
	if display, err := hostnames.ToUnicode(ascii); ascii != name && (err != nil || display != name) {
		return "", invalid
	}
	return ascii, nil
}

func cleanPath(text string) (string, error) {
	if relative := path.Clean(text); strings.Contains(text, `\`) || relative == ".." || strings.HasPrefix(relative, "../") {
		return "", errors.New("must be a path with no backslash, that does not lead upward")
	}
	clean := path.Clean("/" + text)
	if strings.Count(clean, "/") > MaxPathDepth {
		return "", fmt.Errorf("must be a path of at most %d parts", MaxPathDepth)
	}
	return clean, nil
}
