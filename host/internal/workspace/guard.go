package workspace

import (
	"os"
	"path"
	"path/filepath"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/files"
)

// guardMounts gathers all that decides calls or holds a secret, and refuses the mounts that reach any of it.
func (w *Workspace) guardMounts(dir string, policyFiles []string, report *config.Report) {
	var rules []files.Rule
	for _, p := range w.Plugins {
		for _, rule := range p.rules {
			if mount, ok := rule.(files.Rule); ok {
				rules = append(rules, mount)
			}
		}
	}
	w.checkDatabaseFiles(dir, report)
	if len(rules) == 0 {
		return
	}
	g := files.NewGuard(dir)
	g.Protect("the workspace's settings", config.SettingsFile, config.LockFile)
	for _, trusted := range w.Settings.TrustedKeys {
		g.Protect("a trusted key", trusted.Key)
	}
	g.Protect("the workspace's state", StateDir, filepath.Join(StateDir, CacheDir), filepath.Join(StateDir, DatabaseFile), RootKeyFile(dir), SecretsKeyFile(dir))
	g.Protect("the workspace's policies", policyFiles...)
	g.Protect("the workspace's plugins", config.PluginsDir)
	if w.Settings.Egress.CA != "" {
		g.Protect("the certificates in egress.ca", w.Settings.Egress.CA)
	}
	if tls := w.Settings.TLS; tls != nil {
		g.Protect("a file of tls", tls.Cert, tls.Key)
	}
	for name, source := range w.Settings.Secrets {
		if source.File != "" {
			g.Protect("the file of secret "+name, source.File)
		}
	}
	for name, p := range w.Extensions {
		g.Protect("a file of extension "+name, p.Files...)
	}
	for _, p := range w.Plugins {
		g.Protect("plugin "+p.Name, p.file, path.Join(path.Dir(p.file), config.ManifestFile), path.Dir(p.file))
		for name, database := range p.Databases {
			if database.File != "" {
				g.Protect("the database "+name, database.File)
			}
		}
		for _, rule := range w.Settings.Plugins[p.Name].HTTP {
			for _, field := range rule.Fields {
				if field.File != "" {
					g.Protect("the pinned file "+field.File, field.File)
				}
			}
		}
	}
	for _, rule := range rules {
		g.Check(rule, report)
	}
	w.Guard = g
}

func (w *Workspace) checkDatabaseFiles(dir string, report *config.Report) {
	own, _ := os.Stat(filepath.Join(dir, StateDir, DatabaseFile))
	for _, p := range w.Plugins {
		for name, database := range p.Databases {
			at := w.Settings.Plugins[p.Name].SQL[name].DSN.Place
			switch info, err := os.Stat(database.File); {
			case database.File == "":
				if given := w.Settings.Plugins[p.Name].SQL[name].DSN; given.Text == w.Settings.Store.Text && given.Secret == w.Settings.Store.Secret {
					report.Errorf(at, "the host's own store cannot be granted; give this plugin another database and role")
				}
			case os.SameFile(info, own) || filepath.Dir(database.File) == filepath.Join(dir, StateDir):
				report.Errorf(at, "the workspace's own state cannot be granted; keep this database somewhere else")
			case err != nil:
				report.Warnf(at, "the statements of %s will fail: %v", name, err)
			}
		}
	}
}
