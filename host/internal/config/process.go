package config

import (
	"fmt"
	"io"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Process is the settings that a process reads once, as it starts. They decide
// no call, so nodes may differ in them.
type Process struct {
	Store   Value      `yaml:"store"`
	Listen  string     `yaml:"listen"`
	TLS     *TLS       `yaml:"tls"`
	Metrics string     `yaml:"metrics"`
	Drain   Duration   `yaml:"drain"`
	Limits  HostLimits `yaml:"limits"`
}

// TLS names PEM files.
type TLS struct {
	Place Place
	Cert  string `yaml:"cert" required:"true"`
	Key   string `yaml:"key" required:"true"`
}

// HostLimits bound all plugins and callers together. Zero stands for the default.
type HostLimits struct {
	Memory      Size  `yaml:"memory"`
	Connections Count `yaml:"connections"`
	Requests    Count `yaml:"requests"`
	Bodies      Size  `yaml:"bodies"`
}

var processKeys = keysOf(reflect.TypeFor[Process]())

// NeedRestart lists the settings of Process that differ in a later file.
func (s *Settings) NeedRestart(later *Settings) []string {
	return slices.DeleteFunc(slices.Clone(processKeys), func(key string) bool {
		return s.Place.node.child(key).content() == later.Place.node.child(key).content()
	})
}

// Shared is all that the settings say besides Process, without their comments and layout.
func (s *Settings) Shared() string { return s.Place.node.content(processKeys...) }

// Parts is Shared in pieces: each plugin's grants, each tool's settings, and each other key.
func (s *Settings) Parts() map[string]string {
	parts := map[string]string{}
	if s.Place.node == nil {
		return parts
	}
	for _, key := range s.Place.node.children {
		if key.key == "plugins" || key.key == "tools" {
			for _, one := range key.children {
				parts[key.key+"."+one.key] = one.content()
			}
		} else if !slices.Contains(processKeys, key.key) {
			parts[key.key] = key.content()
		}
	}
	return parts
}

// Content is all that the manifest says, without its comments and layout.
func (m *Manifest) Content() string { return m.Place.node.content() }

// PostgresURL matches the start of one.
var PostgresURL = regexp.MustCompile(`^postgres(ql)?://`)

func (s *Settings) checkProcess(report *Report) {
	for key, address := range map[string]string{"listen": s.Listen, "metrics": s.Metrics} {
		if _, _, err := net.SplitHostPort(address); err != nil && (address != "" || key == "listen") {
			report.Errorf(s.Place.At(key), "%q is not an address; write it as in 127.0.0.1:7420", address)
		}
	}
	if s.Limits.Bodies != 0 && s.Limits.Bodies < 1<<20 {
		report.Errorf(s.Place.At("limits", "bodies"), "this is the bytes of all requests together, and at least 1MiB; write it as in 64MiB")
	}
	source, at := s.Secrets[s.Store.Secret], s.Place.At("store")
	switch {
	case s.Place.node.child("store") == nil:
	case s.Store.Secret == "" && !PostgresURL.MatchString(s.Store.Text):
		report.Errorf(at, "write store as in postgres://user@host/database or {secret: NAME}, or leave it out for SQLite")
	case s.Store.Secret != "" && source.Env+source.File == "":
		report.Errorf(at, "the store's secret is needed before any other can be had; give it env or file under secrets")
	}
}

func (n *node) child(key string) *node {
	if n != nil {
		if i := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key }); i >= 0 {
			return n.children[i]
		}
	}
	return nil
}

func (n *node) content(without ...string) string {
	var out strings.Builder
	if n != nil {
		out.WriteString(n.text)
		n.writeChildren(&out, without)
	}
	return out.String()
}

func (n *node) writeChildren(out io.Writer, without []string) {
	for _, child := range n.children {
		if !slices.Contains(without, child.key) {
			_, _ = fmt.Fprintf(out, "%q:%d%q(", child.key, child.kind, child.text)
			child.writeChildren(out, nil)
			_, _ = io.WriteString(out, ")")
		}
	}
}
