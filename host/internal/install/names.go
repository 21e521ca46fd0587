package install

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/registry"
)

var illegal = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)

// legal returns a name as near to a text as a tool or a plugin may have.
func legal(text string) string {
	const longest, roomForNumber = 64, 4
	name := strings.Trim(illegal.ReplaceAllString(text, "_"), "_")
	if registry.CheckName(text) == nil {
		return text
	} else if registry.CheckName(name[:min(len(name), longest)]) != nil {
		name = strings.TrimSuffix("tool_"+name, "_")
	}
	return name[:min(len(name), longest-roomForNumber)]
}

// nameTools gives each tool a legal name that no other has. Policy knows tools by name, so
// one that is installed keeps its own. It returns the author's names, by those that replace them.
func nameTools(p *discover.Plugin, installed []discover.Tool, taken []string) map[string]string {
	wanted := make([]string, len(p.Tools))
	for i := range p.Tools {
		tool := &p.Tools[i]
		wanted[i], tool.Name, tool.Export = tool.Name, "", tool.Called()
		for _, old := range installed {
			if old.Called() == tool.Export && !slices.Contains(taken, old.Name) && (old.Name == wanted[i] || isRenamed(old.Name, p.Name, wanted[i])) {
				tool.Name, taken = old.Name, append(taken, old.Name)
				break
			}
		}
	}
	// Those that need no change come first.
	for _, exact := range []bool{true, false} {
		for i := range p.Tools {
			tool, name := &p.Tools[i], legal(wanted[i])
			if tool.Name != "" || exact && name != wanted[i] {
				continue
			}
			for n := 1; slices.Contains(taken, name); n++ {
				name = renamed(p.Name, wanted[i], n)
			}
			tool.Name, taken = name, append(taken, name)
		}
	}
	originals, replacements := map[string]string{}, map[string]string{}
	for i, tool := range p.Tools {
		if tool.Export == tool.Name {
			p.Tools[i].Export = ""
		}
		if tool.Name != wanted[i] {
			originals[tool.Name], replacements[wanted[i]] = wanted[i], tool.Name
		}
	}
	if needs, err := registry.Parse(p.Needs); err == nil && len(originals) > 0 {
		p.Needs = registry.Canonical(renameIn(needs, false, replacements))
	}
	return originals
}

// renameIn replaces the names under each "tools" of what a plugin asks for.
func renameIn(value any, isName bool, replacements map[string]string) any {
	switch value := value.(type) {
	case string:
		if isName {
			return cmp.Or(replacements[value], value)
		}
	case []any:
		for i, item := range value {
			value[i] = renameIn(item, isName, replacements)
		}
	case map[string]any:
		for key, member := range value {
			if key != "fields" {
				value[key] = renameIn(member, key == "tools", replacements)
			}
		}
	}
	return value
}

// renamed is the n-th choice for a tool whose name is taken.
func renamed(plugin, name string, n int) string {
	if name = legal(plugin + "." + name); n > 1 {
		return fmt.Sprint(name, "_", n)
	}
	return name
}

func isRenamed(name, plugin, wanted string) bool {
	return name == legal(wanted) || strings.HasPrefix(name, renamed(plugin, wanted, 1))
}
