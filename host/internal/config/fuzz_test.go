package config_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/toolgate/toolgate/host/internal/config"
)

// Whatever is in a file, it gives a value or an error that names the file.
func FuzzDecode(f *testing.F) {
	f.Add("secrets: {a: {env: A}}\nplugins:\n  p: &p\n    limits: {timeout: 1s, memory: 1MiB}\n    http:\n      - {url: 'https://a.example/{x}', max: 1, secret: a, fields: {a: any}}\n  q: {<<: *p}\n")
	f.Add("name: a\ntools:\n  - name: b\n    description: >\n      text\n    input: {type: object, maximum: 1e3, enum: [~, true, 1.5, 'x']}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		var manifest config.Manifest
		for _, into := range []any{&config.Settings{}, &manifest} {
			report := &config.Report{}
			config.Decode("file", []byte(text), into, report)
			if err := report.Err(); err != nil && !strings.HasPrefix(err.Error(), "file") {
				t.Errorf("got %v", err)
			} else if err == nil && into == &manifest {
				for _, tool := range manifest.Tools {
					if tool.Input != nil && !tool.Input.Value.IsValid() {
						t.Errorf("a schema became %s", tool.Input.Value)
					}
				}
			}
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("https://{a}.example/{{x}}/{principal.id}")
	f.Fuzz(func(t *testing.T, text string) {
		var template config.Template
		if template.UnmarshalText([]byte(text)) != nil {
			return
		}
		braces := strings.NewReplacer("{", "", "}", "")
		if len(template.Texts) != len(template.Names)+1 || braces.Replace(template.String()) != braces.Replace(text) {
			t.Errorf("%q became %q around %q", text, template.Texts, template.Names)
		}
	})
}

func TestRates(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"6/s": time.Second, "6 / second": time.Second, "6/min": time.Minute, "6/m": time.Minute, "6/15 minutes": 15 * time.Minute, "6/Hour": time.Hour,
		"6/day": 24 * time.Hour, "6/7d": 168 * time.Hour, "6/500ms": time.Second / 2, "6": 0, "6/": 0, "6/month": 0, "0/s": 0, "6/ns": 0, "6/99999d": 0,
	} {
		var rate config.Rate
		if err := rate.UnmarshalText([]byte(text)); (err != nil) != (want == 0) || err == nil && (rate.Calls != 6 || rate.Per != config.Duration(want)) {
			t.Errorf("%q gives %+v, %v", text, rate, err)
		}
	}
}

func FuzzRate(f *testing.F) {
	f.Add("100/15min")
	f.Fuzz(func(t *testing.T, text string) {
		var rate config.Rate
		if rate.UnmarshalText([]byte(text)) == nil && time.Duration(rate.Per)/time.Duration(rate.Calls) <= 0 {
			t.Errorf("%q limits nothing: %+v", text, rate)
		}
	})
}
