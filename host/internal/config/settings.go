package config

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/host/api"
)

// SettingsFile is the operator's file.
const SettingsFile = "toolgate.yaml"

// Settings is toolgate.yaml.
type Settings struct {
	Place Place
	Process
	PublicURL   string             `yaml:"public_url"`
	Egress      Egress             `yaml:"egress"`
	Secrets     map[string]Secret  `yaml:"secrets"`
	Plugins     map[string]Plugin  `yaml:"plugins"`
	Tools       map[string]Tool    `yaml:"tools"`
	Rates       []RateRule         `yaml:"rates"`
	Usage       map[string]Counter `yaml:"usage"`
	Labels      Labels             `yaml:"labels"`
	Timezone    Zone               `yaml:"timezone"`
	OIDC        *OIDC              `yaml:"oidc"`
	Ledger      Ledger             `yaml:"ledger"`
	TrustedKeys []TrustedKey       `yaml:"trusted_keys"`

	Extensions map[string]Extension `yaml:"extensions"`
	// Facts and Sinks name extensions.
	Facts []string `yaml:"facts"`
	Sinks []string `yaml:"sinks"`
}

// A TrustedKey is the file of a public key whose signature lets a plugin be added.
type TrustedKey struct {
	Place Place
	Key   string `yaml:"key" required:"true"`
	// For, if given, keeps it to some registries or repositories, with all that is under them.
	For []string `yaml:"for"`
}

// UnmarshalText reads the short form, which is the file alone.
func (k *TrustedKey) UnmarshalText(file []byte) error {
	k.Key = string(file)
	return nil
}

// Egress is how requests leave this machine.
type Egress struct {
	Place Place
	// CA is a file of certificates to trust besides the system's.
	CA    string `yaml:"ca"`
	Proxy string `yaml:"proxy"`
	// ProxySecret is the password of the user in Proxy.
	ProxySecret string   `yaml:"proxy_secret"`
	NoProxy     []string `yaml:"no_proxy"`
	// Retries is how often a read is tried again.
	Retries *int    `yaml:"retries"`
	Breaker Breaker `yaml:"breaker"`
}

// A Breaker pauses the requests to a service after so many have failed in a row. Zero stands for the default.
type Breaker struct {
	Failures Count    `yaml:"failures"`
	Pause    Duration `yaml:"pause"`
}

// Ledger is how long records are kept. Zero is for ever.
type Ledger struct {
	Retain Duration `yaml:"retain"`
}

// OIDC is the identity provider whose access tokens are accepted.
type OIDC struct {
	Place    Place
	Issuer   string   `yaml:"issuer" required:"true"`
	Audience []string `yaml:"audience"`
	// Scopes are those that clients are told to ask for.
	Scopes []string `yaml:"scopes"`
	Claims Claims   `yaml:"claims"`
	// IDTokens is for a provider whose access tokens look like ID tokens.
	IDTokens bool `yaml:"id_tokens"`
	// Groups and Agents, if given, have the host's name for each of the provider's. No other counts.
	Groups map[string]string `yaml:"groups"`
	Agents map[string]string `yaml:"agents"`
}

// Claims names the claim that has each part of a caller.
type Claims struct {
	User   string `yaml:"user"`
	Groups string `yaml:"groups"`
	Tenant string `yaml:"tenant"`
	Scopes string `yaml:"scopes"`
}

// A Secret says where a value comes from. With no source, it is in the
// encrypted store, or the embedding program supplies it.
type Secret struct {
	Place Place
	Env   string `yaml:"env"`
	File  string `yaml:"file"`
	OAuth *OAuth `yaml:"oauth"`
	// Extension is asked for Key, or else for the secret's name, and its answer is kept for Cache.
	Extension string   `yaml:"extension"`
	Key       string   `yaml:"key"`
	Cache     Duration `yaml:"cache"`
}

// Sources counts the sources that are given.
func (s Secret) Sources() (count int) {
	for _, given := range []bool{s.Env != "", s.File != "", s.OAuth != nil, s.Extension != ""} {
		if given {
			count++
		}
	}
	return count
}

// OAuth makes a secret an access token, got by the client credentials grant.
type OAuth struct {
	Place    Place
	TokenURL string `yaml:"token_url" required:"true"`
	ClientID string `yaml:"client_id" required:"true"`
	// ClientSecret names another secret.
	ClientSecret string            `yaml:"client_secret" required:"true"`
	Scopes       []string          `yaml:"scopes"`
	Params       map[string]string `yaml:"params"`
}

// A Value is text, or the name of a secret.
type Value struct {
	Place  Place
	Text   string
	Secret string `yaml:"secret" required:"true"`
}

// UnmarshalText reads text.
func (v *Value) UnmarshalText(text []byte) error {
	v.Text = string(text)
	return nil
}

// A Plugin is what the operator grants one plugin.
type Plugin struct {
	Place     Place
	Config    map[string]Value    `yaml:"config"`
	Limits    Limits              `yaml:"limits"`
	HTTP      []HTTPRule          `yaml:"http"`
	Files     []FileRule          `yaml:"files"`
	SQL       map[string]Database `yaml:"sql"`
	State     StateRule           `yaml:"state"`
	Snapshot  bool                `yaml:"snapshot"`
	Isolation string              `yaml:"isolation" enum:"wasm,process"`
}

// InWorker is the Isolation that gives a plugin a process of its own.
const InWorker = "process"

// Limits bound each call. Zero stands for the default.
type Limits struct {
	Timeout   Duration `yaml:"timeout"`
	Memory    Size     `yaml:"memory"`
	Output    Size     `yaml:"output"`
	Log       Size     `yaml:"log"`
	Response  Size     `yaml:"response"`
	Written   Size     `yaml:"written"`
	OpenFiles Count    `yaml:"open_files"`
	Effects   Count    `yaml:"effects"`
	Compile   Duration `yaml:"compile"`
}

// A Tool is what the operator says about one tool.
type Tool struct {
	Place    Place
	Name     string     `yaml:"name"`
	Effect   api.Effect `yaml:"effect" enum:"read,write,destructive"`
	Scope    string     `yaml:"scope"`
	Resource *Resource  `yaml:"resource"`
	// Rate and Concurrency are for each user.
	Rate        Rate     `yaml:"rate"`
	Concurrency Count    `yaml:"concurrency"`
	Labels      []string `yaml:"labels"`
}

// A Resource says which entities a call is about.
type Resource struct {
	Place   Place
	Type    string     `yaml:"type" required:"true"`
	ID      []Template `yaml:"id" required:"true"`
	As      string     `yaml:"as" enum:"lowercase,email_domain,url_host,path"`
	Missing string     `yaml:"missing" enum:"deny,defer,empty"`
}

// ReadSettings reads toolgate.yaml, which may be absent, and fills in its defaults.
func ReadSettings(dir string, report *Report) *Settings {
	return ReadSettingsIn(dir, SettingsFile, report)
}

// ReadSettingsIn is ReadSettings for a file in another place.
func ReadSettingsIn(dir, file string, report *Report) *Settings {
	content, err := ReadYAMLText(dir, file)
	if !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	return ParseSettings(file, content, report)
}

// ParseSettings is ReadSettings for a text, which is nil if there is no file.
func ParseSettings(file string, content []byte, report *Report) *Settings {
	s := &Settings{Place: Place{File: file}, Listen: "127.0.0.1:7420"}
	if content != nil {
		Decode(file, content, s, report)
	}
	s.checkProcess(report)
	s.PublicURL = strings.TrimRight(s.PublicURL, "/")
	if u, err := url.Parse(s.PublicURL); s.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		report.Errorf(s.Place.At("public_url"), "%q is not a URL; write it as in https://toolgate.corp.example", s.PublicURL)
	}
	if s.Ledger.Retain != 0 && s.Ledger.Retain < Duration(day) {
		report.Errorf(s.Place.At("ledger", "retain"), "records are kept for at least a day, and m is minutes; write it as in 90d")
	}
	return s
}
