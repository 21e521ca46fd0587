package install

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
)

// A Change is a part of a plugin that an update adds, removes or alters.
type Change struct {
	What   string `json:"what"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

type changes []Change

func (c *changes) add(what, before, after string) {
	if before != after {
		*c = append(*c, Change{what, before, after})
	}
}

// addJSON names each member that differs, so that one new word does not hide in a long schema.
func (c *changes) addJSON(what string, before, after jsontext.Value) {
	var was, is map[string]jsontext.Value
	if before.Kind() != '{' || after.Kind() != '{' || json.Unmarshal(before, &was) != nil || json.Unmarshal(after, &is) != nil {
		c.add(what, string(before), string(after))
		return
	}
	keys := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(is)))))
	for _, key := range slices.Compact(keys) {
		c.addJSON(what+"."+key, was[key], is[key])
	}
}

func toolChanges(old, tool discover.Tool) (c changes) {
	prefix := "tool " + tool.Name + ": "
	c.add(prefix+"description", old.Description, tool.Description)
	c.add(prefix+"export", old.Called(), tool.Called())
	c.add(prefix+"result", old.Result, tool.Result)
	c.addJSON(prefix+"input", old.Input, tool.Input)
	c.addJSON(prefix+"output", old.Output, tool.Output)
	return c
}

func (i *installed) changes(p *Plan) (c changes) {
	c.add("source", i.Source, p.Source)
	c.add("signer", i.Signer, p.Signer)
	c.add("version", i.Version, p.Version)
	c.add("abi", i.ABI, p.plugin.ABI)
	c.add("module", i.Module, p.Module)
	c.add("config", "", strings.Join(p.Config, ", "))
	if !i.intact {
		c.add(config.ManifestFile, "as "+config.LockFile+" has it", "as it is now, which is what the rest is compared with")
	}
	whole := func(t discover.Tool) string {
		return fmt.Sprintf("%s; input: %s", t.Description, cmp.Or(string(t.Input), "none"))
	}
	for n, tool := range p.plugin.Tools {
		if old := i.tool(tool.Name); old == nil {
			c.add("tool "+tool.Name, "", whole(tool))
		} else {
			c = append(c, toolChanges(*old, tool)...)
			c.add("tool "+tool.Name+": effect", string(cmp.Or(old.Effect, api.Write)), string(p.Tools[n].Effect))
		}
	}
	for _, old := range i.Tools {
		if !slices.ContainsFunc(p.Tools, func(t *Tool) bool { return t.Name == old.Name }) {
			c.add("tool "+old.Name, whole(old), "")
		}
	}
	c.addJSON("needs", orEmpty(i.Needs), orEmpty(p.plugin.Needs))
	return c
}

func orEmpty(object jsontext.Value) jsontext.Value {
	if object == nil {
		return jsontext.Value("{}")
	}
	return object
}
