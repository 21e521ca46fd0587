package workspace

import (
	"cmp"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
)

// checkPins refuses an installed plugin whose files are not those that the operator accepted.
func (w *Workspace) checkPins(report *config.Report) {
	unused := maps.Clone(w.pins)
	for _, p := range w.Plugins {
		manifest := p.Manifest
		if delete(unused, p.Name); p.Pin == nil {
			if manifest.Locked {
				report.Errorf(manifest.Place.At("locked"), `%s has no entry for this plugin; restore that file, or run "toolgate add" again`, config.LockFile)
			}
			continue
		}
		// A module that cannot be read cannot run either.
		found := config.Files{Module: cmp.Or(p.runnable.Digest, p.Pin.Module), Manifest: manifest.Digest}
		if found == p.Pin.Files || p.Pin.Replacing != nil && found == *p.Pin.Replacing {
			continue
		}
		changed := config.Place{File: p.file}
		if found.Module == p.Pin.Module {
			changed.File = manifest.Place.File
		}
		report.Errorf(changed, `its digest is not the one in %s; restore it with "toolgate %s", or accept the change with "toolgate add %s/%s"`,
			config.LockFile, p.remedy(), config.PluginsDir, p.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		report.Warnf(unused[name].Place, `there is no plugin %q; run "toolgate add %s", or "toolgate remove %[1]s"`, name, unused[name].Origin())
	}
}

// remedy is the verb that brings a plugin's module back.
func (p *Plugin) remedy() string {
	if p.Pin != nil {
		return "add " + p.Pin.Origin() + " --name " + p.Name
	}
	return "build " + p.Name
}
