package config_test

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// What a build writes, the host must read as the same value.
func FuzzManifestRoundTrip(f *testing.F) {
	f.Add(`{"a":[[],{},[1,[true,null]],{"b":{"c":"d"},"e":[{"f":1}]}],"no":"null","1":"1","":"","<<":1}`)
	f.Add(`[18446744073709551616,0.1234567890123456789,1e40,-5,"1e3","a: b #c","x \n\t\\\"é\u0001\u2028","~","a, b","a - b ","Inf"]`)
	f.Fuzz(func(t *testing.T, text string) {
		value, err := registry.Parse([]byte(text))
		if err != nil || bytes.Count([]byte(text), []byte("["))+bytes.Count([]byte(text), []byte("{")) > 30 {
			return
		}
		want := registry.Canonical(value)
		written, _ := config.Write("A comment.", map[string]jsontext.Value{"value": want})
		var read struct {
			Value config.JSON `yaml:"value"`
		}
		report := &config.Report{}
		if config.Decode("plugin.yaml", written, &read, report); report.Err() != nil || !bytes.Equal(read.Value.Value, want) {
			t.Errorf("%s\nwas written as\n%s\nand read as %s, %v", want, written, read.Value.Value, report.Err())
		}
	})
}
