package workspace

import (
	"crypto/sha256"
	"fmt"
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
func (w *Workspace) identify(dir string, manifests []*config.Manifest, source policy.Source, report *config.Report) {
	w.digestModules(dir, report)
	parts := []any{w.Settings.Shared()}
	w.Revisions = map[string]string{}
	for i, p := range w.Plugins {
		p.runnable.Revision = shortDigest(fmt.Sprintf("%#v", p.runnable))
		w.Revisions[p.Name] = p.runnable.Revision
		parts = append(parts, manifests[i].Content(), p.runnable.Digest)
	}
	for _, file := range slices.Concat(source.Policies, source.Schemas, source.Entities) {
		parts = append(parts, file.Name, sha256.Sum256(file.Content))
	}
	for _, name := range w.Named() {
		content, _ := config.ReadText(dir, name, maxPolicyBytes) // Its reader has said what is wrong with it.
		parts = append(parts, content)
	}
	w.Version = shortDigest(parts...)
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
