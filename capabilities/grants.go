package capabilities

import "encoding/json"

// Grants is all the authority of one call, with its templates filled in.
type Grants struct {
	HTTP  []HTTPGrant `json:"http,omitempty"`
	Files []FileGrant `json:"files,omitempty"`
	SQL   []SQLGrant  `json:"sql,omitempty"`
	State *StateGrant `json:"state,omitempty"`
}

// Empty reports whether the call may do nothing but compute.
func (g Grants) Empty() bool { return len(g.HTTP)+len(g.Files)+len(g.SQL) == 0 && g.State == nil }

// An HTTPGrant allows requests. The first that matches method and URL decides.
type HTTPGrant struct {
	// URL is exact, but for * as a whole segment or first host label, and a final /**.
	URL     string     `json:"url"`
	Methods []string   `json:"methods"`
	Secret  *SecretUse `json:"secret,omitempty"`
	// Capability sends, in place of a secret, a capability for the service and a proof.
	Capability bool `json:"capability,omitzero"`
	// Fields, unless nil, lists every field that the query and the body may have. A name may start with query: or body:.
	Fields map[string]Field `json:"fields,omitzero"`
	// Max bounds the requests under this grant, and MaxWrites those of them that write.
	Max       int `json:"max"`
	MaxWrites int `json:"max_writes"`
	// Read says that these requests only read, whatever their method.
	Read bool `json:"read,omitzero"`
	// Private lets the host name resolve to a private address.
	Private bool `json:"private,omitzero"`
	// Inbox delivers requests to the workspace's inbox, and not to the network.
	Inbox bool `json:"inbox,omitzero"`
}

// A SecretUse names a secret, never its value, and one place for it in a request.
type SecretUse struct {
	Name string `json:"name"`
	// Header is set to Prefix, the secret and Suffix.
	Header string `json:"header,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Suffix string `json:"suffix,omitempty"`
	Query  string `json:"query,omitempty"`
	// Basic is the user name that has the secret as its password.
	Basic *string `json:"basic,omitempty"`
	// Placeholder lets the plugin write Header itself, around the secret's placeholder.
	Placeholder bool `json:"placeholder,omitzero"`
}

// A Field may hold anything, or must hold Value, or a long value whose canonical
// JSON has this Digest. With none of them, it must be absent.
type Field struct {
	Any    bool            `json:"any,omitzero"`
	Value  json.RawMessage `json:"value,omitempty"`
	Digest string          `json:"digest,omitempty"`
}

// A FileGrant shows the plugin a folder at Mount. The first for a mount decides.
type FileGrant struct {
	Mount string `json:"mount"`
	// Folder is the operator's own part of the path, and Below the folders
	// under it that this call's values chose, of which none may be a link.
	Folder string   `json:"folder"`
	Below  []string `json:"below,omitempty"`
	Write  bool     `json:"write,omitzero"`
}

// A SQLGrant allows one of the operator's statements, up to Max times.
type SQLGrant struct {
	Database  string `json:"database"`
	Statement string `json:"statement"`
	// Digest is that of the SQL, which the plugin never sees.
	Digest string `json:"digest"`
	// Params, unless nil, has every parameter: Any for the plugin to give, or else Value or null.
	Params []Field `json:"params,omitzero"`
	Write  bool    `json:"write,omitzero"`
	Max    int     `json:"max"`
}

// A StateGrant opens the values that Plugin keeps for the capability's user.
type StateGrant struct {
	Plugin string `json:"plugin"`
	Quota  int    `json:"quota"`
	Write  bool   `json:"write,omitzero"`
}
