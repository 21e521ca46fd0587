package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// Whatever tools are called, each gets a legal name of its own, and keeps it through an update that lists them in another order.
func FuzzNames(f *testing.F) {
	f.Add("a.b a_b a/b search read 1 é ü p_search " + strings.Repeat("x", 70) + " " + strings.Repeat("x", 71))
	f.Fuzz(func(t *testing.T, text string) {
		wanted := slices.Compact(slices.Sorted(slices.Values(strings.Fields(text))))
		named := func(installed []discover.Tool) []discover.Tool {
			p := &discover.Plugin{Name: "p"}
			for _, name := range wanted {
				p.Tools = append(p.Tools, discover.Tool{Name: name})
			}
			nameTools(p, installed, []string{"search"})
			return p.Tools
		}
		first, seen := named(nil), map[string]string{"search": ""}
		for i, tool := range first {
			if _, taken := seen[tool.Name]; taken || registry.CheckName(tool.Name) != nil || tool.Called() != wanted[i] {
				t.Errorf("%q became %+v", wanted[i], tool)
			}
			seen[tool.Name] = tool.Called()
		}
		slices.Reverse(wanted)
		for _, tool := range named(first) {
			if seen[tool.Name] != tool.Called() {
				t.Errorf("%q is now called %s", tool.Called(), tool.Name)
			}
		}
	})
}
