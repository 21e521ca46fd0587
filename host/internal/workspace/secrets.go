package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// secretUses has a place for each secret that the settings use.
func (w *Workspace) secretUses() map[string]config.Place {
	uses := map[string]config.Place{w.Settings.Egress.ProxySecret: w.Settings.Egress.Place.At("proxy_secret")}
	uses[w.Settings.Store.Secret] = w.Settings.Store.Place
	for _, source := range w.Settings.Secrets {
		if source.OAuth != nil {
			uses[source.OAuth.ClientSecret] = source.OAuth.Place.At("client_secret")
		}
	}
	for _, plugin := range w.Settings.Plugins {
		for _, rule := range plugin.HTTP {
			if rule.Secret != nil {
				uses[rule.Secret.Name] = rule.Secret.Place
			}
		}
		for _, database := range plugin.SQL {
			uses[database.DSN.Secret] = database.DSN.Place
		}
	}
	for _, extension := range w.Settings.Extensions {
		for _, use := range extension.Config.Secrets() {
			uses[use.Secret] = use.Place
		}
	}
	delete(uses, "")
	return uses
}

// Secrets lists the name of every secret that is declared or used.
func (w *Workspace) Secrets() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(w.Settings.Secrets)), maps.Keys(w.secretUses()))
	slices.Sort(names)
	return slices.Compact(names)
}

func (w *Workspace) checkSecrets(report *config.Report) {
	declared, uses := w.Settings.Secrets, w.secretUses()
	unused := slices.DeleteFunc(slices.Collect(maps.Keys(declared)), func(name string) bool { return uses[name].File != "" })
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		if _, ok := declared[name]; ok {
			continue
		}
		if meant := config.Nearest(name, slices.Values(unused)); meant != "" {
			report.Errorf(uses[name], "secret %q is not under secrets; did you mean %q? If it is a stored one, add %s: {} there", name, meant, name)
		} else if err := secret.CheckName(name); err != nil {
			report.Errorf(uses[name], "this takes the name of a secret, and never its value; %v", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		source := declared[name]
		if source.Sources() > 1 {
			report.Errorf(source.Place, "secret %s has two sources; keep one of env, file, oauth and extension", name)
		}
		if source.Extension != "" {
			if circle := w.circle([]string{name}, map[string]bool{}); circle != nil {
				report.Errorf(source.Place, "secret %s is needed in order to fetch itself (%s); give one of these another source", name, strings.Join(circle, " needs "))
			}
		}
		if source.OAuth == nil {
			continue
		}
		if !egress.Guarded(source.OAuth.TokenURL) {
			report.Errorf(source.OAuth.Place.At("token_url"), "write token_url as in https://login.example.com/oauth/token; only loopback may use http")
		}
		if declared[source.OAuth.ClientSecret].OAuth != nil {
			report.Errorf(source.OAuth.Place.At("client_secret"), "client_secret names a secret that is not itself an access token")
		}
	}
	if declared[w.Settings.Egress.ProxySecret].OAuth != nil {
		report.Errorf(uses[w.Settings.Egress.ProxySecret], "an access token would be fetched through the proxy, so it cannot be the proxy's password")
	}
}

// circle extends a chain of secrets, each needed to fetch the one before it, until it comes back to the first.
func (w *Workspace) circle(chain []string, seen map[string]bool) []string {
	source := w.Settings.Secrets[chain[len(chain)-1]]
	var needs []string
	if source.OAuth != nil {
		needs = []string{source.OAuth.ClientSecret, w.Settings.Egress.ProxySecret}
	}
	for _, use := range w.Settings.Extensions[source.Extension].Config.Secrets() {
		needs = append(needs, use.Secret)
	}
	for _, name := range needs {
		if name == chain[0] {
			return append(chain, name)
		}
		if !seen[name] {
			seen[name] = true
			if circle := w.circle(append(chain, name), seen); circle != nil {
				return circle
			}
		}
	}
	return nil
}

// CheckConfig refuses a secret's value in a plugin's config, which the plugin would read, or in an extension's environment.
func (w *Workspace) CheckConfig(secrets *secret.Secrets) error {
	report := &config.Report{}
	for _, plugin := range w.Settings.Plugins {
		for _, value := range plugin.Config {
			if secrets.In([]byte(value.Text)) {
				report.Errorf(value.Place, "this holds one of the host's secrets, and the plugin can read it; write {secret: NAME} for a placeholder")
			}
		}
	}
	for _, extension := range w.Settings.Extensions {
		for variable, value := range extension.Env {
			if secrets.In([]byte(value)) {
				report.Errorf(extension.Place.At("env", variable), "this holds one of the host's secrets; put {secret: NAME} in the extension's config instead")
			}
		}
	}
	return report.Err()
}
