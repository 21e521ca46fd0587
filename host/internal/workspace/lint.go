package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
)

// Lint adds to a report what is suspect in the policies, and too uncertain to hold up a load.
func (w *Workspace) Lint(report *config.Report) {
	around := policy.Surroundings{Needs: w.needs}
	for _, name := range w.Settings.Facts {
		around.Live = append(around.Live, w.Extensions[name].Types...)
	}
	if oidc := w.Settings.OIDC; oidc != nil {
		around.Groups, around.Agents, around.AnyGroup = slices.Collect(maps.Values(oidc.Groups)), slices.Collect(maps.Values(oidc.Agents)), oidc.Groups == nil
	}
	w.Policy.Lint(around, report)
}

// needs reports whether a counter or the resource makes an argument required.
func (w *Workspace) needs(name, argument string) bool {
	tool := w.Tools[name]
	within := func(needed string) bool { return strings.HasPrefix(needed+".", argument+".") }
	if r := tool.Resource; r != nil && len(r.ID) == 1 && slices.ContainsFunc(r.ID[0].Names, within) {
		return true
	}
	return slices.ContainsFunc(tool.Counters, func(counter string) bool { return within(w.Settings.Usage[counter].Sum) })
}
