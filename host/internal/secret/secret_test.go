package secret_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/secret"
)

func knowing(t *testing.T, values ...string) (*secret.Secrets, bool) {
	s := secret.New(secret.Sources{Provider: func(_ context.Context, name string) (string, error) { return name, nil }})
	for _, value := range values {
		if got, err := s.Get(t.Context(), value); err != nil || got != value {
			return nil, false
		}
	}
	return s, true
}

func TestEnvironment(t *testing.T) {
	s := secret.New(secret.Sources{Declared: map[string]config.Secret{"a": {Env: "TOOLGATE_TEST_A"}}})
	_, err := s.Get(t.Context(), "a")
	if _, ok := errors.AsType[*secret.UnavailableError](err); !ok || !strings.Contains(err.Error(), "TOOLGATE_TEST_A is not set") {
		t.Errorf("got %v", err)
	}
	for _, value := range []string{"first-value", "second-value"} {
		t.Setenv("TOOLGATE_TEST_A", value+"\n")
		if got, err := s.Get(t.Context(), "a"); got != value {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if got := s.ScrubText("first-value, second-value"); got != "[redacted], [redacted]" {
		t.Errorf("got %s", got)
	}
}

func TestOverlappingSecrets(t *testing.T) {
	s, _ := knowing(t, "abcdefgh", "efghijkl", "abcdefgh-longer")
	if got := s.ScrubText("<abcdefghijkl> <abcdefgh-longer> <abcdefg>"); got != "<[redacted]> <[redacted]> <abcdefg>" {
		t.Errorf("got %s", got)
	}
}

func FuzzScrub(f *testing.F) {
	for _, seed := range []string{`k3y/with+signs="<&>' é\𝄞~?`, "plainAlphanumeric1", "x", "???>>>???~~~"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		s, ok := knowing(t, value)
		if !ok || len(value) > 200 {
			return
		}
		quoted, _ := json.Marshal(value)
		twice, _ := json.Marshal(string(quoted))
		echoes := []string{
			value, url.QueryEscape(value), url.PathEscape(value), url.QueryEscape(url.QueryEscape(value)), html.EscapeString(value),
			string(quoted), string(twice), strings.ReplaceAll(string(quoted), "/", `\/`),
		}
		if !strings.ContainsFunc(value, func(r rune) bool { return r > 0xffff || 0x7f < r && r <= 0xff }) {
			echoes = append(echoes, strconv.QuoteToASCII(value))
		}
		for _, before := range []string{"", "u:", "Bearer "} {
			if whole := []byte(before + value + "!"); len(value) >= 6 {
				encoded := base64.StdEncoding.EncodeToString(whole)
				echoes = append(echoes, encoded, url.QueryEscape(encoded), base64.RawURLEncoding.EncodeToString(whole))
			}
		}
		for _, echo := range echoes {
			if !strings.Contains(s.ScrubText(echo), secret.Redacted) {
				t.Errorf("%q is not found in %s", value, echo)
			}
		}
	})
}

func TestThePasswordOfADSNIsASecretToo(t *testing.T) {
	s, _ := knowing(t, "postgres://app:first%2Fword@db/shop", "host=db password='second word' user=app", "postgres://postgres:postgres@db",
		"postgres://app:third#word@a:5432,b/shop", `password='it\'s the fourth'`, "postgres://app:password@db")
	if got := s.ScrubText("first/word, second word, third#word, it's the fourth, postgres password"); got != strings.Repeat("[redacted], ", 4)+"postgres password" {
		t.Errorf("got %s", got)
	}
}
