package config

import "slices"

// An Extension is a trusted program that the host runs beside itself.
type Extension struct {
	Place Place
	// Use names a shipped one, and Path the file of any other.
	Use    string `yaml:"use"`
	Path   string `yaml:"path"`
	SHA256 string `yaml:"sha256"`
	// Types are the entity types that a program at Path has the facts of.
	Types   []string          `yaml:"types"`
	Config  JSON              `yaml:"config"`
	Timeout Duration          `yaml:"timeout"`
	Env     map[string]string `yaml:"env"`
}

// secretName is NAME if the node is {secret: NAME}.
func (n *node) secretName() string {
	if n.kind == mapping && len(n.children) == 1 && n.children[0].key == "secret" {
		return n.children[0].text
	}
	return ""
}

// IsText reports whether a value is written out at this place.
func (p Place) IsText() bool { return p.node != nil && p.node.text != "" }

// IsSecret reports whether {secret: NAME} is at this place.
func (p Place) IsSecret() bool { return p.node != nil && p.node.secretName() != "" }

// Secrets lists each {secret: NAME} in the document.
func (j JSON) Secrets() (uses []Value) {
	j.fill(func(n *node) string {
		uses = append(uses, Value{Place: n.place, Secret: n.secretName()})
		return ""
	})
	return uses
}

// With returns the document, or an empty object, with a value in place of each {secret: NAME}.
func (j JSON) With(value func(secret string) string) []byte {
	return j.fill(func(n *node) string { return value(n.secretName()) })
}

func (j JSON) fill(value func(*node) string) []byte {
	if j.Place.node == nil || j.Place.node.kind == null {
		return []byte("{}")
	}
	return j.Place.node.filled(value).appendJSON(nil, &Report{})
}

func (n node) filled(value func(*node) string) *node {
	n.children = slices.Clone(n.children)
	for i, child := range n.children {
		if child.secretName() != "" {
			n.children[i] = &node{key: child.key, kind: text, text: value(child)}
		} else {
			n.children[i] = child.filled(value)
		}
	}
	return &n
}
