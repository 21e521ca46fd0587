package config_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/host/internal/config"
)

const root = "../../../"

func TestThePublishedSchemasAreCurrentAndFitTheFiles(t *testing.T) {
	for name, c := range map[string]struct{ files, faulty []string }{
		"toolgate.json": {
			[]string{"host/internal/author/templates/toolgate.yaml", "policies/cookbook/toolgate.yaml"},
			[]string{"plugin: {}", "tools: {a: {effect: raed}}", "plugins: {a: {http: [{methods: GET}]}}", "plugins: {a: {http: {url: a, secret: {nme: a}}}}"},
		},
		"plugin.json":      {[]string{"policies/cookbook/plugins/*/plugin.yaml"}, []string{"name: a", "name: a\ntools: [{name: b, inputs: {}}]"}},
		"policy_test.json": {[]string{"policies/*_test.yaml", "policies/cookbook/policies/*_test.yaml"}, []string{"users: a\ncalls: {b: {tool: c}}\nexpect: [{outcome: allowed}]"}},
	} {
		path := root + config.SchemasDir + "/" + name
		if published, _ := os.ReadFile(path); !bytes.Equal(published, config.Schemas()[name]) {
			t.Errorf(`%s is out of date; run "make generate"`, name)
		}
		schema := jsonschema.NewCompiler().MustCompile(path)
		check := func(text []byte) error {
			encoded, err := yaml.YAMLToJSON(text)
			value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
			if err != nil {
				t.Fatal(err)
			}
			return schema.Validate(value)
		}
		for _, pattern := range c.files {
			files, _ := filepath.Glob(root + pattern)
			if files == nil {
				t.Errorf("nothing matches %s", pattern)
			}
			for _, file := range files {
				text, _ := os.ReadFile(file)
				if err := check(text); err != nil {
					t.Errorf("%s: %v", file, err)
				}
			}
		}
		for _, text := range c.faulty {
			if check([]byte(text)) == nil {
				t.Errorf("%s takes %s", name, text)
			}
		}
	}
}
