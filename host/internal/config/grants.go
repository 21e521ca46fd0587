package config

import (
	"fmt"
	"strings"
)

// An HTTPRule grants requests. A nil list or map is one that was not given.
type HTTPRule struct {
	Place      Place
	URL        Template         `yaml:"url" required:"true"`
	Methods    []string         `yaml:"methods" enum:"GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS"`
	Tools      []string         `yaml:"tools"`
	Secret     *SecretUse       `yaml:"secret"`
	Capability bool             `yaml:"capability"`
	Fields     map[string]Field `yaml:"fields"`
	Max        *int             `yaml:"max"`
	Read       bool             `yaml:"read"`
	Private    bool             `yaml:"private"`
	Inbox      bool             `yaml:"inbox"`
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
	var p Param
	err := p.UnmarshalText(text)
	f.Any, f.Value = p.Any, p.Value
	return err
}

// A FileRule mounts a folder.
type FileRule struct {
	Place Place
	Path  Template `yaml:"path" required:"true"`
	Mount string   `yaml:"mount" required:"true"`
	Write bool     `yaml:"write"`
	Tools []string `yaml:"tools"`
}

// A Database is the statements that a plugin may run on it.
type Database struct {
	Place      Place
	DSN        Value                `yaml:"dsn" required:"true"`
	Tools      []string             `yaml:"tools"`
	Rows       Count                `yaml:"rows"`
	Timeout    Duration             `yaml:"timeout"`
	Statements map[string]Statement `yaml:"statements"`
}

// A Statement is SQL that the operator wrote.
type Statement struct {
	Place  Place
	SQL    string   `yaml:"sql" required:"true"`
	Params []Param  `yaml:"params"`
	Write  *bool    `yaml:"write"`
	Max    *int     `yaml:"max"`
	Tools  []string `yaml:"tools"`
}

// UnmarshalText reads the short form, which is the SQL alone.
func (s *Statement) UnmarshalText(text []byte) error {
	s.SQL = string(text)
	return nil
}

// A Param is a statement's parameter: the plugin's to give, or bound by the host.
type Param struct {
	Place Place
	Any   bool
	Value Template
	// Literal is the JSON of an unquoted number or boolean, which is not bound as text.
	Literal []byte
}

// UnmarshalText reads "any" or a template.
func (p *Param) UnmarshalText(text []byte) error {
	if p.Any = string(text) == "any"; p.Any {
		return nil
	}
	return p.Value.UnmarshalText(text)
}

// A StateRule gives a plugin a key-value store for each user.
type StateRule struct {
	Place Place
	On    bool
	Quota Size     `yaml:"quota"`
	Tools []string `yaml:"tools"`
}

// UnmarshalText reads the short form, which is true or false.
func (s *StateRule) UnmarshalText(text []byte) error {
	word := strings.ToLower(string(text))
	if s.On = word == "true"; !s.On && word != "false" {
		return fmt.Errorf("state is %q; write true, false or {quota: 1MiB}", text)
	}
	return nil
}

// Granted is false for a rule that is absent, false or empty.
func (s StateRule) Granted() bool { return s.On || s.Quota > 0 || s.Tools != nil }
