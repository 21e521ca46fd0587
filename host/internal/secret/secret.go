// Package secret fetches the secrets that host functions add to requests, and
// removes them from anything that could be seen or stored.
package secret

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/host/internal/config"
)

const maxBytes = 64 << 10

// A Provider supplies the secrets that have no source in the settings.
type Provider func(ctx context.Context, name string) (string, error)

// An UnavailableError is a secret that could not be read.
type UnavailableError struct {
	Name  string
	cause error
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("secret %s is unavailable: %v", e.Name, e.cause)
}

// Secrets reads each secret anew when it is used, so a rotated one is picked
// up, and remembers the values that it has seen, to scrub them.
type Secrets struct {
	dir      string
	sources  map[string]config.Secret
	provider Provider

	mu    sync.Mutex
	known atomic.Pointer[[]*pattern]
}

// New returns the secrets of a workspace. provider may be nil.
func New(dir string, sources map[string]config.Secret, provider Provider) *Secrets {
	s := &Secrets{dir: dir, sources: sources, provider: provider}
	s.known.Store(&[]*pattern{})
	return s
}

// Get returns a secret's value, less the space around it, or an *UnavailableError.
func (s *Secrets) Get(ctx context.Context, name string) (string, error) {
	value, err := s.read(ctx, name)
	value = strings.TrimSpace(value)
	switch {
	case err != nil:
	case value == "":
		err = errors.New("it is empty")
	case len(value) > maxBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		err = fmt.Errorf("it is not one line of text of up to %d bytes", maxBytes)
	default:
		s.remember(name, value)
		return value, nil
	}
	return "", &UnavailableError{name, err}
}

func (s *Secrets) read(ctx context.Context, name string) (string, error) {
	switch source := s.sources[name]; {
	case source.Env != "":
		value, ok := os.LookupEnv(source.Env)
		if !ok {
			return "", fmt.Errorf("the environment variable %s is not set", source.Env)
		}
		return value, nil
	case source.File != "":
		content, err := config.ReadText(s.dir, source.File, maxBytes)
		return string(content), err
	case s.provider != nil:
		return s.provider(ctx, name)
	}
	return "", errors.New("it has no source")
}

func (s *Secrets) remember(name, value string) {
	if slices.ContainsFunc(*s.known.Load(), func(p *pattern) bool { return p.value == value }) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A secret that rotates often would otherwise make every scrub slower, for ever.
	const keptPerName = 8
	known, kept := []*pattern{newPattern(name, value)}, 1
	for _, p := range *s.known.Load() {
		if p.name == name {
			kept++
		}
		if p.value != value && (p.name != name || kept <= keptPerName) {
			known = append(known, p)
		}
	}
	s.known.Store(&known)
}
