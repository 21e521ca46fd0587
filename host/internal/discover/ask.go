package discover

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// A Module is one in a sandbox.
type Module struct {
	Sandbox *sandbox.Sandbox
	Plugin  sandbox.Plugin
	Bytes   []byte
}

func (m Module) ask(ctx context.Context, export string, input []byte, answer any) error {
	output, err := m.Sandbox.Run(ctx, sandbox.Job{Plugin: m.Plugin, Export: export, Input: input}, sandbox.Inert(m.Bytes))
	if err == nil {
		err = json.Unmarshal(output, answer)
	}
	if err != nil {
		return fmt.Errorf("ask plugin %s for its tools: %w", m.Plugin.Name, err)
	}
	return nil
}

// Ask finds a module's tools, in the way that its exports suggest.
func (m Module) Ask(ctx context.Context, exports []string) (*Plugin, error) {
	has := func(name string) bool { return slices.Contains(exports, name) }
	switch {
	case has(exportDescribe):
		return m.AskSDK(ctx)
	case has("list_tools") && has("call_tool"):
		return m.askMCP(ctx, config.MCPv2, "list_tools", `{"context":{"id":"1","_meta":{}}}`)
	case has("describe") && has("call"):
		return m.askMCP(ctx, config.MCPv1, "describe", "")
	}
	p := &Plugin{}
	for _, name := range exports {
		if !ofRuntime.MatchString(name) {
			p.Tools = append(p.Tools, Tool{Name: name, Description: "Runs the export " + name + ".", Input: jsontext.Value(`{"type":"object","additionalProperties":true}`)})
		}
	}
	return p, nil
}

var ofRuntime = regexp.MustCompile(`^(_.*|hs_.*|asyncify_.*|toolgate_.*|wizer\..*|resume|getsp|go_scheduler|main)$`)

const exportDescribe = "toolgate_describe"

var takenExports = regexp.MustCompile(`^(memory|resume|getsp|run|hs_init|toolgate_.*|tool_.*)$`)

// AskSDK asks a module of either SDK, twice, to prove that its calls do not share a random stream.
func (m Module) AskSDK(ctx context.Context) (*Plugin, error) {
	var answers [2]struct {
		Manifest Plugin `json:"manifest"`
		Draw     uint64 `json:"draw"`
	}
	for i := range answers {
		if err := m.ask(ctx, exportDescribe, nil, &answers[i]); err != nil {
			return nil, err
		}
	}
	if answers[0].Draw == answers[1].Draw {
		return nil, fmt.Errorf("plugin %s draws the same random numbers in every call; build it with another release of Go", m.Plugin.Name)
	}
	p := &answers[0].Manifest
	for i, tool := range p.Tools {
		if takenExports.MatchString(tool.Name) {
			p.Tools[i].Export = "tool_" + tool.Name
		}
	}
	return p, nil
}

type mcpTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Input       jsontext.Value `json:"inputSchema"`
	Output      jsontext.Value `json:"outputSchema"`
	Annotations struct {
		ReadOnly    bool `json:"readOnlyHint"`
		Destructive bool `json:"destructiveHint"`
	} `json:"annotations"`
}

func (m Module) askMCP(ctx context.Context, abi, export, input string) (*Plugin, error) {
	var list struct {
		Tools []mcpTool `json:"tools"`
		mcpTool
	}
	if err := m.ask(ctx, export, []byte(input), &list); err != nil {
		return nil, err
	}
	if list.Tools == nil && list.Name != "" {
		list.Tools = []mcpTool{list.mcpTool}
	}
	p := &Plugin{ABI: abi}
	for _, listed := range list.Tools {
		if listed.Name == "" {
			return nil, errors.New("the plugin lists a tool that has no name")
		}
		tool := Tool{Name: listed.Name, Description: listed.Description, Input: registry.Mend(listed.Input)}
		if listed.Output.Kind() == '{' {
			tool.Output = registry.Mend(listed.Output)
		}
		if hints := listed.Annotations; hints.Destructive {
			tool.Effect = api.Destructive
		} else if hints.ReadOnly {
			tool.Effect = api.Read
		}
		p.Tools = append(p.Tools, tool)
	}
	return p, nil
}

// Called is the export that runs a tool, or under an MCP ABI the name by which the module knows it.
func (t Tool) Called() string { return cmp.Or(t.Export, t.Name) }
