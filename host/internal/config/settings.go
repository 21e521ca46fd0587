package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolgate/toolgate/host/api"
)

// SettingsFile is the operator's file.
const SettingsFile = "toolgate.yaml"

// Settings is toolgate.yaml.
type Settings struct {
	Place     Place
	Listen    string            `yaml:"listen"`
	PublicURL string            `yaml:"public_url"`
	Secrets   map[string]Secret `yaml:"secrets"`
	Plugins   map[string]Plugin `yaml:"plugins"`
	Tools     map[string]Tool   `yaml:"tools"`

	// localURL marks a PublicURL that follows the port.
	localURL bool
}

// ListeningAt points the default PublicURL at an address's port. Call it before serving.
func (s *Settings) ListeningAt(address string) {
	if _, port, _ := net.SplitHostPort(address); s.localURL {
		s.PublicURL = "http://localhost:" + port
	}
}

// A Secret says where a value comes from. With neither, the embedding program supplies it.
type Secret struct {
	Place Place
	Env   string `yaml:"env"`
	File  string `yaml:"file"`
}

// A Plugin is what the operator grants one plugin.
type Plugin struct {
	Place    Place
	Config   map[string]string `yaml:"config"`
	Limits   Limits            `yaml:"limits"`
	HTTP     []HTTPRule        `yaml:"http"`
	Snapshot bool              `yaml:"snapshot"`
}

// Limits bound each call. Zero stands for the default.
type Limits struct {
	Timeout  Duration `yaml:"timeout"`
	Memory   Size     `yaml:"memory"`
	Output   Size     `yaml:"output"`
	Response Size     `yaml:"response"`
}

// An HTTPRule grants requests. A nil list or map is one that was not given.
type HTTPRule struct {
	Place   Place
	URL     Template         `yaml:"url" required:"true"`
	Methods []string         `yaml:"methods" enum:"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS"`
	Tools   []string         `yaml:"tools"`
	Secret  *SecretUse       `yaml:"secret"`
	Fields  map[string]Field `yaml:"fields"`
	Max     *int             `yaml:"max"`
	Read    bool             `yaml:"read"`
	Private bool             `yaml:"private"`
	Inbox   bool             `yaml:"inbox"`
}

// A SecretUse names a secret and its place in a request.
type SecretUse struct {
	Place  Place
	Name   string  `yaml:"name" required:"true"`
	Header string  `yaml:"header"`
	Format string  `yaml:"format"`
	Query  string  `yaml:"query"`
	Basic  *string `yaml:"basic"`
}

// UnmarshalText reads the short form, which is the name alone.
func (s *SecretUse) UnmarshalText(name []byte) error {
	s.Name = string(name)
	return nil
}

// A Field is what one field of a request may hold.
type Field struct {
	Place Place
	Any   bool
	Value Template
	File  string `yaml:"file" required:"true"`
}

// UnmarshalText reads "any" or a template.
func (f *Field) UnmarshalText(text []byte) error {
	if f.Any = string(text) == "any"; f.Any {
		return nil
	}
	return f.Value.UnmarshalText(text)
}

// A Tool is what the operator says about one tool.
type Tool struct {
	Place    Place
	Name     string     `yaml:"name"`
	Effect   api.Effect `yaml:"effect" enum:"read,write,destructive"`
	Scope    string     `yaml:"scope"`
	Resource *Resource  `yaml:"resource"`
}

// A Resource says which entities a call is about.
type Resource struct {
	Place   Place
	Type    string     `yaml:"type" required:"true"`
	ID      []Template `yaml:"id" required:"true"`
	As      string     `yaml:"as" enum:"lowercase,email_domain,url_host,path"`
	Missing string     `yaml:"missing" enum:"deny,defer,empty"`
}

// A Duration is written as 10s or 2m.
type Duration time.Duration

// UnmarshalText parses a positive duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time; write it with a unit, as in 500ms, 10s or 2m", text)
	}
	*d = Duration(parsed)
	return nil
}

// A Size is a number of bytes, written as 512KiB or 128MiB.
type Size int

// UnmarshalText parses a positive size. A comma is refused, since 1,5 means two things.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed == 0 || parsed > 2<<30 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size of up to 2GiB; write it as in 512KiB or 128MiB", text)
	}
	*s = Size(parsed)
	return nil
}

// ReadSettings reads toolgate.yaml, which may be absent, and fills in its defaults.
func ReadSettings(dir string, report *Report) *Settings {
	s := &Settings{Place: Place{File: SettingsFile}, Listen: "127.0.0.1:7420"}
	if err := readYAML(dir, SettingsFile, s, report); !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	if _, _, err := net.SplitHostPort(s.Listen); err != nil {
		report.Errorf(s.Place.At("listen"), "%q is not an address; write it as in 127.0.0.1:7420", s.Listen)
	}
	s.PublicURL, s.localURL = strings.TrimRight(s.PublicURL, "/"), s.PublicURL == ""
	s.ListeningAt(s.Listen)
	if u, err := url.Parse(s.PublicURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		report.Errorf(s.Place.At("public_url"), "%q is not a URL; write it as in https://toolgate.corp.example", s.PublicURL)
	}
	for name, secret := range s.Secrets {
		if secret.Env != "" && secret.File != "" {
			report.Errorf(secret.Place, "secret %s has both env and file; keep one", name)
		}
	}
	return s
}
