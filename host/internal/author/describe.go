package author

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// A description is what the SDK says of a plugin.
type description struct {
	Name    string          `json:"name"`
	Version string          `json:"version"`
	Tools   []describedTool `json:"tools"`
	Needs   jsontext.Value  `json:"needs,omitzero"`
}

type describedTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Export      string         `json:"export,omitzero"`
	Effect      string         `json:"effect"`
	Input       jsontext.Value `json:"input"`
	Output      jsontext.Value `json:"output,omitzero"`
}

// The author's own module is described under limits that any will pass.
const describeBudget = 4 << 30

// describe asks a module about itself, twice, to prove that its calls do not share a random stream.
func describe(ctx context.Context, open func() (*sandbox.Sandbox, error), name string, module []byte) (*description, error) {
	box, err := open()
	if err != nil {
		return nil, err
	}
	defer box.Close()
	job := sandbox.Job{Export: "toolgate_describe", Plugin: sandbox.Plugin{Name: name, Digest: capabilities.Digest(module), Limits: sandbox.DefaultLimits}}
	job.Plugin.Limits.Timeout, job.Plugin.Limits.Memory, job.Plugin.Limits.Compile = time.Minute, describeBudget/4, time.Hour
	var answers [2]struct {
		Manifest description `json:"manifest"`
		Draw     uint64      `json:"draw"`
	}
	for i := range answers {
		output, err := box.Run(ctx, job, sandbox.Inert(module))
		if err == nil {
			err = json.Unmarshal(output, &answers[i])
		}
		if err != nil {
			return nil, fmt.Errorf("describe plugin %s: %w", name, err)
		}
	}
	if answers[0].Draw == answers[1].Draw {
		return nil, fmt.Errorf("plugin %s draws the same random numbers in every call; build it with another release of Go", name)
	}
	return &answers[0].Manifest, nil
}

const manifestHeading = `# Written by "toolgate build" from the Go source. Change that, not this.`

// manifestOf returns plugin.yaml, once it has loaded as the host will load it.
func manifestOf(name string, d *description) (manifest []byte, exports []export, err error) {
	if len(d.Tools) == 0 {
		return nil, nil, fmt.Errorf("plugin %s has no tools; call sdk.Tool in an init function, as main does not run", name)
	}
	d.Name = name
	for i, tool := range d.Tools {
		e := exportOf(tool.Name)
		if err := registry.CheckName(tool.Name); err != nil || slices.Contains(exports, e) {
			return nil, nil, fmt.Errorf("plugin %s: %w", name, cmp.Or(err, fmt.Errorf("two tools are called %s; rename one", tool.Name)))
		}
		if exports = append(exports, e); e.name != tool.Name {
			d.Tools[i].Export = e.name
		}
	}
	encoded, err := json.Marshal(d)
	if err != nil {
		return nil, nil, err
	}
	manifest = appendYAML([]byte(manifestHeading), jsontext.NewDecoder(bytes.NewReader(encoded)), "\n", "\n")

	report, loaded := &config.Report{}, &config.Manifest{}
	config.Decode(name+" (as built)", manifest, loaded, report)
	if report.Err() == nil {
		registry.Load([]*config.Manifest{loaded}, nil, report)
	}
	return append(manifest, '\n'), exports, errors.Join(append(report.Warnings, report.Err())...)
}
