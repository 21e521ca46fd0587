// Package workspace loads one immutable version of the settings, the tools,
// the policies and the facts, and checks them against each other.
package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/files"
	"github.com/toolgate/toolgate/host/internal/extend"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// The workspace's folders, besides config.PluginsDir.
const (
	PoliciesDir = "policies"
	StateDir    = ".toolgate"
)

// What is in StateDir.
const (
	DatabaseFile = "toolgate.db"
	// CacheDir keeps compiled modules.
	CacheDir = "cache"
)

// RootKeyFile is where the root key is.
func RootKeyFile(dir string) string { return keyFile(dir, "TOOLGATE_ROOT_KEY_FILE", "root.key") }

// SecretsKeyFile is where the key of the encrypted store is, if the operator keeps one apart.
func SecretsKeyFile(dir string) string { return keyFile(dir, SecretsKeyVariable, "age.key") }

// SecretsKeyVariable may name that file.
const SecretsKeyVariable = "TOOLGATE_AGE_KEY_FILE" //nolint:gosec // It is a name.

func keyFile(dir, variable, name string) string {
	return config.Path(dir, cmp.Or(os.Getenv(variable), filepath.Join(StateDir, name)))
}

// A Workspace is everything that decides and runs a call.
type Workspace struct {
	// Version is a digest of all of it, and Revisions has one for each plugin as the sandbox takes it.
	Version   string
	Revisions map[string]string
	// History is a digest of the settings for counters and labels.
	History string
	// Parts has a digest for each policy file, module, manifest and part of the settings.
	Parts map[string]string

	Settings   *config.Settings
	Plugins    []*Plugin
	Tools      map[string]*Tool
	Policy     *policy.Set
	Exit       egress.Exit
	Extensions map[string]*extend.Program
	// Guard is nil if nothing is mounted.
	Guard *files.Guard
	// Suites are the files of the policies' tests, which are no part of the version.
	Suites []string
	// Warnings are faults that are safe to run with.
	Warnings []error

	pins map[string]config.Pin
}

// Find returns the absolute path of the workspace in dir, or says how to make one.
func Find(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for _, name := range []string{config.SettingsFile, config.PluginsDir, PoliciesDir, StateDir} {
		if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return dir, err
		}
	}
	return "", fmt.Errorf(`%s is not a workspace; name one with --dir, or make one with "toolgate init"`, dir)
}

// Load reads the workspace in dir. The error lists every fault found, each with its place.
func Load(dir string) (*Workspace, error) { return LoadWith(dir, "") }

// LoadWith is Load with another folder of policies, unless candidates is "".
func LoadWith(dir, candidates string) (*Workspace, error) {
	for range 3 {
		before, report := Stamp(dir, []string{candidates}), &config.Report{}
		if w := Read(dir, candidates, report); maps.Equal(before, Stamp(dir, []string{candidates})) {
			return w, report.Err()
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, errors.New("the workspace's files keep changing while they are read; try again when they are written")
}

// Read is LoadWith for whoever wants the whole report. It returns nil if that has an error.
func Read(dir, candidates string, report *config.Report) *Workspace {
	settings, manifests := config.ReadSettingsIn(dir, settingsFile(dir, candidates), report), readManifests(dir, "", report)
	w, source := assemble(dir, candidates, settings, manifests, report)
	if w == nil {
		return nil
	}
	w.identify(dir, source)
	if w.checkPins(report); report.Err() != nil {
		return nil
	}
	w.Warnings = slices.Concat(report.Warnings, w.Warnings)
	return w
}

// Try checks the workspace as it would be with other settings, and with a plugin
// replaced by a manifest, or removed if that is nil. It reads no module.
func Try(dir string, settings []byte, plugin string, manifest *config.Manifest) (*Workspace, error) {
	report := &config.Report{}
	manifests := readManifests(dir, plugin, report)
	if manifest != nil {
		manifests = append(manifests, manifest)
	}
	w, _ := assemble(dir, "", config.ParseSettings(config.SettingsFile, settings, report), manifests, report)
	if w != nil {
		w.Warnings = report.Warnings
	}
	return w, report.Err()
}

func assemble(dir, candidates string, settings *config.Settings, manifests []*config.Manifest, report *config.Report) (*Workspace, policy.Source) {
	w := &Workspace{Settings: settings, Tools: map[string]*Tool{}, pins: config.ReadLock(dir, report).Plugins}
	folder := readPolicies(dir, candidates, report)
	source := folder.Source
	w.Suites = folder.suites
	// Each stage needs the one before it whole, or its errors would be echoes.
	if report.Err() != nil {
		return nil, source
	}

	tools := registry.Load(manifests, w.Settings.Tools, report)
	for _, manifest := range manifests {
		w.addPlugin(dir, manifest, tools, report)
	}
	w.addRates(tools, report)
	w.addCounters(tools, report)
	w.Exit = egress.NewExit(dir, w.Settings.Egress, report)
	w.addExtensions(dir, report)
	w.checkSettings(report)
	w.guardMounts(dir, folder.seen, report)
	if report.Err() != nil {
		return nil, source
	}

	maps.DeleteFunc(tools, func(_ string, tool *registry.Tool) bool { return tool.Withheld })
	source.Zone = w.Settings.Timezone
	source.Tools, source.Counters = tools, slices.Sorted(maps.Keys(w.Settings.Usage))
	if oidc := w.Settings.OIDC; oidc != nil && oidc.Claims.Tenant != "" {
		source.TenantClaim = new(oidc.Place.At("claims", "tenant"))
	}
	for _, tool := range w.Settings.Tools {
		if tool.Resource != nil {
			source.ResourceTypes = append(source.ResourceTypes, tool.Resource.Type)
		}
	}
	for _, name := range w.Settings.Facts {
		source.Ceded = append(source.Ceded, w.Extensions[name].Types...)
	}
	if w.Policy = policy.Load(source, report); report.Err() == nil {
		w.checkRateUsers(report)
		w.cedeFacts(report)
		for _, plugin := range w.Plugins {
			w.checkTemplates(plugin, report)
		}
	}
	if report.Err() != nil {
		return nil, source
	}
	return w, source
}

// PluginNames lists the folders in plugins/.
func PluginNames(dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, config.PluginsDir))
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, config.PluginsDir, entry.Name())); err == nil && info.IsDir() && entry.Name()[0] != '.' {
			names = append(names, entry.Name())
		}
	}
	return names
}

func readManifests(dir, except string, report *config.Report) (manifests []*config.Manifest) {
	if _, err := os.ReadDir(filepath.Join(dir, config.PluginsDir)); !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	for _, name := range slices.DeleteFunc(PluginNames(dir), func(name string) bool { return name == except }) {
		if manifest := config.ReadManifest(dir, name, report); manifest != nil {
			manifests = append(manifests, manifest)
		} else {
			report.Warnf(config.Place{File: config.PluginsDir + "/" + name}, `it has no %s, and is left out; run "toolgate build %s"`, config.ManifestFile, name)
		}
	}
	return manifests
}

func (w *Workspace) checkSettings(report *config.Report) {
	var plugins []string
	for _, plugin := range w.Plugins {
		plugins = append(plugins, plugin.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(w.Settings.Plugins)) {
		settings := w.Settings.Plugins[name]
		if !slices.Contains(plugins, name) {
			report.Warnf(settings.Place, "there is no plugin %q, so these settings do nothing%s", name, config.Suggest(name, slices.Values(plugins)))
		}
	}
	w.checkSecrets(report)
	w.checkPublicURL(report)
}

// checkPublicURL refuses to guess the name by which other systems know this host.
func (w *Workspace) checkPublicURL(report *config.Report) {
	s := w.Settings
	need := func(at config.Place, why string) {
		if s.PublicURL == "" {
			report.Errorf(at, "%s; set public_url, as in https://toolgate.corp.example", why)
		}
	}
	if s.OIDC != nil {
		need(s.OIDC.Place, "tokens are issued for this host's URL")
		if !egress.Guarded(s.OIDC.Issuer) {
			report.Errorf(s.OIDC.Place.At("issuer"), "write issuer as the iss of its tokens, as in https://login.corp.example; only loopback may use http")
		}
	}
	for _, plugin := range s.Plugins {
		for _, rule := range plugin.HTTP {
			if rule.Capability {
				need(rule.Place.At("capability"), "a service knows its issuer by this host's URL")
			}
		}
	}
}
