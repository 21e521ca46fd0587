package config_test

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/config"
)

var ruleOfA = []string{"plugins", "a", "http", config.End}

func TestInsert(t *testing.T) {
	const whole = "plugins:\n  a:\n    http:\n      - url: u\n"
	for before, want := range map[string]string{
		"":                   whole,
		"# Notes":            "# Notes\n" + whole,
		"plugins:\ntools:\n": whole + "tools:\n",
		"plugins:\n    b: {}   # mine\n\n# The tools.\ntools: {}\n":    "plugins:\n    b: {}   # mine\n    a:\n      http:\n        - url: u\n\n# The tools.\ntools: {}\n",
		"plugins:\n  a:\n    http:\n    - url: first\n    state: true": "plugins:\n  a:\n    http:\n    - url: first\n    - url: u\n    state: true\n",
		"plugins: {}\n": `plugins: {"a": {"http": [{"url":"u"}]}}` + "\n",
		`{"plugins": {"a": {"http": [{"methods": ["GET"]}]}}}`: `{"plugins": {"a": {"http": [{"methods": ["GET"]}, {"url":"u"}]}}}` + "\n",

		// It would grant b the same.
		"plugins:\n  a: &both\n    state: true\n  b: *both\n": "add it by hand",
		"plugins: {a: {http: {url: lone}}}":                   "add it by hand",
	} {
		got, err := config.Insert("f", []byte(before), ruleOfA, []byte(`{"url":"u"}`))
		if err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\nbecame\n%s\n%v", before, got, err)
		}
	}
}

func TestCommentOut(t *testing.T) {
	for before, want := range map[string]string{
		"plugins:\n  a:\n    state: true\n  # B\n  b: {}\n": "plugins:\n#   a:\n#     state: true\n  # B\n  b: {}\n",
		"plugins:\n  a: {}\ntools: {}":                      "plugins:\n#   a: {}\ntools: {}",
		"tools: {}":                                         "tools: {}",
		"plugins: {a: {}, b: {}}":                           "by hand",
		"plugins:\n  a: &x {}\n  b: *x\n":                   "by hand",
	} {
		got, err := config.CommentOut("f", []byte(before), "plugins", "a")
		if err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\nbecame\n%s\n%v", before, got, err)
		}
	}
}

// Whatever a file is like, an edit must not panic.
func FuzzEdit(f *testing.F) {
	f.Add("plugins:\n  a:\n    http:\n    - url: >\n        x\n  b: {c: [1]}\n")
	f.Fuzz(func(t *testing.T, text string) {
		content, err := config.Text("f", strings.NewReader(text), 1000)
		if err != nil {
			return
		}
		_, _ = config.CommentOut("f", content, "plugins", "a")
		if edited, err := config.Insert("f", content, ruleOfA, []byte(`{"url":"added"}`)); err == nil && !strings.Contains(string(edited), "added") {
			t.Errorf("%s\nbecame\n%s", content, edited)
		}
	})
}
