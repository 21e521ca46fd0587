package workspace

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// SecretsKeyFile is where the key of the encrypted store is.
func SecretsKeyFile(dir string) string {
	return config.Path(dir, cmp.Or(os.Getenv("TOOLGATE_AGE_KEY_FILE"), filepath.Join(StateDir, "age.key")))
}

// secretUses has a place for each secret that the settings use.
func (w *Workspace) secretUses() map[string]config.Place {
	uses := map[string]config.Place{w.Settings.Egress.ProxySecret: w.Settings.Egress.Place.At("proxy_secret")}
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
		if source.Env != "" && source.File != "" || source.OAuth != nil && source.Env+source.File != "" {
			report.Errorf(source.Place, "secret %s has two sources; keep one of env, file and oauth", name)
		}
		if source.OAuth == nil {
			continue
		}
		egress.CheckTokenURL(source.OAuth, report)
		if declared[source.OAuth.ClientSecret].OAuth != nil {
			report.Errorf(source.OAuth.Place.At("client_secret"), "client_secret names a secret that is not itself an access token")
		}
	}
	if declared[w.Settings.Egress.ProxySecret].OAuth != nil {
		report.Errorf(uses[w.Settings.Egress.ProxySecret], "an access token would be fetched through the proxy, so it cannot be the proxy's password")
	}
}

// CheckConfig refuses a plugin's config that holds a secret's value, which the plugin would read.
func (w *Workspace) CheckConfig(secrets *secret.Secrets) error {
	report := &config.Report{}
	for _, plugin := range w.Settings.Plugins {
		for _, value := range plugin.Config {
			if secrets.In([]byte(value.Text)) {
				report.Errorf(value.Place, "this holds one of the host's secrets, and the plugin can read it; write {secret: NAME} for a placeholder")
			}
		}
	}
	return report.Err()
}
