package identity

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
)

// claims are a token's. err is the first that had the wrong type, which must not pass for an absent one.
type claims struct {
	values map[string]any
	err    error
}

// at finds a claim by its whole name, which may be a URL, or else by a dotted path.
func (c *claims) at(name string) any {
	if value, ok := c.values[name]; ok || name == "" {
		return value
	}
	var value any = c.values
	for key := range strings.SplitSeq(name, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

func (c *claims) asText(name string, value any) string {
	text, ok := value.(string)
	if !ok && value != nil {
		c.err = cmp.Or(c.err, fmt.Errorf("its claim %s is not text", name))
	}
	return text
}

// text returns the first of some claims that the token has.
func (c *claims) text(names ...string) (text string) {
	for _, name := range names {
		if text == "" {
			text = c.asText(name, c.at(name))
		}
	}
	return text
}

func (c *claims) list(name string) (texts []string) {
	items, isList := c.at(name).([]any)
	if !isList {
		items = []any{c.at(name)}
	}
	for _, item := range items {
		if text := c.asText(name, item); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

var errNotForAccess = errors.New("it is an ID token or the like, and not an access token")

func (p *Provider) tokenOf(verified *oidc.IDToken) (*Token, error) {
	c, names := &claims{}, p.settings.Claims
	if err := verified.Claims(&c.values); err != nil {
		return nil, err
	}
	user, groups := cmp.Or(names.User, "sub"), cmp.Or(names.Groups, "groups")
	t := &Token{Expires: verified.Expiry}
	t.User, t.Tenant = c.text(user), c.text(names.Tenant)
	client := c.text("client_id", "azp", "cid", "appid")
	if t.Agent = client; c.at("act") != nil {
		t.Agent = c.text("act.sub", "act.client_id")
	}
	t.Groups, t.Scopes = c.list(groups), c.list(cmp.Or(names.Scopes, "scope"))
	if t.Scopes == nil && names.Scopes == "" {
		t.Scopes = c.list("scp")
	}
	t.Scopes = strings.Fields(strings.Join(t.Scopes, " "))
	// Without an id it is known by its claims, since one token can be written in several ways.
	t.ID = cmp.Or(c.text("jti", "uti"), fmt.Sprintf("jwt-%.12x", sha256.Sum256(fmt.Append(nil, c.values))))
	t.Token = t.ID
	isID := c.at("at_hash") != nil || c.at("c_hash") != nil || c.at("typ") == "ID" || c.at("token_use") == "id"
	switch unverified := fmt.Sprint(c.at("email_verified")) == "false"; {
	case c.err != nil:
		return nil, c.err
	case c.at("events") != nil || isID && !p.settings.IDTokens:
		return nil, errNotForAccess
	case t.User == "":
		return nil, fmt.Errorf("it has no claim %s, which names the user", user)
	case t.Agent == "":
		return nil, errors.New("it names no agent, in act or as its client")
	case user == "email" && unverified:
		return nil, errors.New("its email is not verified")
	case c.at("cnf") != nil:
		return nil, errors.New("it is bound to a key, and so is not a bearer token")
	case c.at("_claim_names."+groups) != nil || c.at("hasgroups") != nil:
		// A forbid for one of those groups would silently not hold.
		return nil, errors.New("it leaves out the user's groups, as there are too many; have the provider send only those that are assigned to this application")
	}
	return t, cmp.Or(p.rename(t, client), Check(t.Caller))
}

func (p *Provider) rename(t *Token, client string) error {
	if names := p.settings.Groups; names != nil {
		for i, group := range t.Groups {
			t.Groups[i] = names[group]
		}
		t.Groups = slices.DeleteFunc(t.Groups, func(group string) bool { return group == "" })
	}
	if names := p.settings.Agents; names != nil {
		for _, name := range []string{t.Agent, cmp.Or(client, t.Agent)} {
			if names[name] == "" {
				return fmt.Errorf("its agent or client %.100q is not under oidc.agents", name)
			}
		}
		t.Agent = names[t.Agent]
	}
	return nil
}
