package workspace

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
)

func shortDigest(parts ...any) string {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(sum, "%q\n", part)
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// identify names the version by all that can decide or run a call, and so alike on every machine.
func (w *Workspace) identify(dir string, source policy.Source) {
	w.digestModules(dir)
	parts := []any{w.Settings.Shared()}
	w.Revisions, w.Parts = map[string]string{}, map[string]string{}
	for key, content := range w.Settings.Parts() {
		w.Parts[config.SettingsFile+": "+key] = shortDigest(content)
	}
	for _, p := range w.Plugins {
		p.runnable.Revision = shortDigest(fmt.Sprintf("%#v", p.runnable))
		w.Revisions[p.Name] = p.runnable.Revision
		manifest := p.Manifest.Content()
		parts = append(parts, manifest, p.runnable.Digest)
		if p.Pin != nil {
			pin := shortDigest(p.Pin.Origin(), p.Pin.Isolation)
			parts, w.Parts[config.LockFile+": "+p.Name] = append(parts, pin), pin
		}
		w.Parts[p.Manifest.Place.File], w.Parts[p.file] = shortDigest(manifest), p.runnable.Digest
	}
	for _, file := range slices.Concat(source.Policies, source.Schemas, source.Entities) {
		sum := sha256.Sum256(file.Content)
		parts, w.Parts[file.Name] = append(parts, file.Name, sum), fmt.Sprintf("sha256:%x", sum)
	}
	for _, name := range w.Named() {
		content, _ := config.ReadText(dir, name, maxPolicyBytes) // Its reader has said what is wrong with it.
		parts, w.Parts[name] = append(parts, content), shortDigest(content)
	}
	w.Version = shortDigest(parts...)
	history := []any{w.Parts[config.SettingsFile+": usage"], w.Parts[config.SettingsFile+": labels"]}
	for _, name := range slices.Sorted(maps.Keys(w.Tools)) {
		if labels := w.Tools[name].Labels; labels != nil {
			history = append(history, name, labels)
		}
	}
	w.History = shortDigest(history...)
}

// Named lists the files that are part of the version because the settings name them.
func (w *Workspace) Named() []string {
	names := []string{w.Settings.Egress.CA}
	for _, plugin := range w.Settings.Plugins {
		for _, rule := range plugin.HTTP {
			for _, field := range rule.Fields {
				names = append(names, field.File)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
