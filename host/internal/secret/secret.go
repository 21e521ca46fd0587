// Package secret fetches the secrets that host functions add to requests, and
// removes them from anything that could be seen or stored.
package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	maxBytes = 64 << 10
	// keptPerName keeps a secret that rotates often from making every scrub slower, for ever.
	keptPerName = 8
	// defaultCache is how long an extension's answer is kept.
	defaultCache = 5 * time.Minute
	// learnTimeout keeps a command that may not need an extension from waiting long for one.
	learnTimeout = 2 * time.Second
)

// An UnavailableError is a secret that could not be read.
type UnavailableError struct {
	Name, cause string
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("secret %s is unavailable: %v", e.Name, e.cause)
}

// Is matches an error about the same secret, whatever its cause.
func (e *UnavailableError) Is(target error) bool {
	other, ok := errors.AsType[*UnavailableError](target)
	return ok && other.Name == e.Name
}

// Sources is where a workspace's secrets come from.
type Sources struct {
	Dir      string
	Declared map[string]config.Secret
	// Provider, if there is one, takes the place of Stored.
	Provider   extension.Secrets
	Stored     *Stored
	Extensions map[string]extension.Secrets
	// Transport is for access tokens.
	Transport http.RoundTripper
	Now       func() time.Time
}

// Secrets reads each secret anew when it is used, so a rotated one is picked
// up, and remembers the values that it has seen, to scrub them.
type Secrets struct {
	Sources
	leases map[string]*lease
	*memory
}

type memory struct {
	mu    sync.Mutex
	known atomic.Pointer[[]*pattern]
}

// New returns the secrets of a workspace.
func New(sources Sources) *Secrets {
	s := &Secrets{Sources: sources, leases: map[string]*lease{}, memory: &memory{}}
	for name, source := range sources.Declared {
		if source.OAuth != nil {
			s.addLease(name, func(ctx context.Context) (fetched, error) { return s.accessToken(ctx, source.OAuth) })
		} else if source.Extension != "" {
			s.addLease(name, func(ctx context.Context) (fetched, error) {
				value, err := s.Extensions[source.Extension](ctx, cmp.Or(source.Key, name))
				return fetched{value: value, term: cmp.Or(time.Duration(source.Cache), defaultCache)}, err
			})
		}
	}
	s.known.Store(&[]*pattern{})
	return s
}

// Succeed shares the values that an earlier version has seen, which stay secret. Call it before any use.
func (s *Secrets) Succeed(earlier *Secrets) { s.memory = earlier.memory }

// Placeholder is what a plugin's config has in place of a secret.
func Placeholder(name string) string { return "toolgate-placeholder-" + name }

// Get returns a secret's value, less the space around it, or an *UnavailableError.
func (s *Secrets) Get(ctx context.Context, name string) (string, error) {
	value, err := s.read(ctx, name)
	if err == nil {
		value, err = tidy(value)
	}
	if err != nil {
		return "", &UnavailableError{name, s.ScrubText(err.Error())}
	}
	s.remember(name, value)
	return value, nil
}

func tidy(value string) (string, error) {
	switch value = strings.TrimSpace(value); {
	case value == "":
		return "", errors.New("it is empty")
	case len(value) > maxBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return "", fmt.Errorf("it is not one line of text of up to %d bytes", maxBytes)
	}
	return value, nil
}

func (s *Secrets) read(ctx context.Context, name string) (string, error) {
	switch source := s.Declared[name]; {
	case source.Env != "":
		value, ok := os.LookupEnv(source.Env)
		if !ok {
			return "", fmt.Errorf("the environment variable %s is not set", source.Env)
		}
		return value, nil
	case source.File != "":
		content, err := config.ReadText(s.Dir, source.File, maxBytes)
		return string(content), err
	case s.leases[name] != nil:
		return s.leased(ctx, s.leases[name])
	case s.Provider != nil:
		return s.Provider(ctx, name)
	}
	return s.Stored.Get(name)
}

// Learn reads secrets, and all that are stored, so that they are recognised before
// their first use. It asks for no access token, and returns an error for each name that is unavailable.
func (s *Secrets) Learn(ctx context.Context, names []string) (unavailable []error) {
	entries, _ := s.Stored.List() // A secret that is needed reports the store's failure.
	for _, entry := range entries {
		if value, err := s.Stored.Get(entry.Name); err == nil {
			s.remember(entry.Name, value)
		}
	}
	unavailable = make([]error, len(names))
	brief, cancel := context.WithTimeout(ctx, learnTimeout)
	defer cancel()
	var asked sync.WaitGroup
	for i, name := range names {
		if source := s.Declared[name]; source.Extension != "" {
			asked.Go(func() { _, unavailable[i] = s.Get(brief, name) })
		} else if source.OAuth == nil {
			_, unavailable[i] = s.Get(ctx, name)
		}
	}
	asked.Wait()
	return slices.DeleteFunc(unavailable, func(err error) bool { return err == nil })
}

func (s *Secrets) remember(name, value string) {
	if slices.ContainsFunc(*s.known.Load(), func(p *pattern) bool { return p.value == value }) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known, kept := []*pattern{newPattern(name, value)}, 1
	for _, p := range *s.known.Load() {
		if p.name == name {
			kept++
		}
		if p.value != value && (p.name != name || kept <= keptPerName || s.leases[name].mayBeValid(p.value)) {
			known = append(known, p)
		}
	}
	s.known.Store(&known)
}
