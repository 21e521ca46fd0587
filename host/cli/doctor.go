package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install/oci"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/worker"
	"github.com/toolgate/toolgate/host/server"
)

// A finding is one line of the doctor's report.
type finding struct {
	State string `json:"state"`
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

const (
	sound   = "ok"
	note    = "note"
	warning = "warning"
	broken  = "failed"
)

func (a *app) doctorVerb() *cobra.Command {
	return verb("doctor", "Check this machine, the workspace, its plugins and its extensions", 0, 0, func(ctx context.Context, _ []string) error {
		findings := append(examineProgram(ctx), examineMachine()...)
		a.log = slog.New(slog.DiscardHandler) // All that it would say is among the findings.
		if err := a.withHost(ctx, node.Looking, func(_ *host.Host, n *node.Node) error {
			findings = slices.Concat(findings, a.examineStore(n), examineWorkspace(ctx, n.Current()), examineKeys(a.dir, n.Started))
			return nil
		}); err != nil {
			for line := range strings.Lines(err.Error()) {
				findings = append(findings, finding{broken, "workspace", strings.TrimSpace(line)})
			}
		}
		findings = append(findings, finding{note, "account",
			"whoever can write the workspace is its operator; for an agent that has a shell, run Toolgate under another account or on another machine, over HTTP"})
		for _, f := range findings {
			if f.State == broken {
				a.exit = exitError
			}
		}
		return list(a, findings, "STATE TOPIC FINDING", func(f finding) []string { return []string{f.State, f.Topic, f.Text} })
	})
}

func examineProgram(ctx context.Context) []finding {
	findings := []finding{{sound, "toolgate", fmt.Sprintf("version %s, for %s/%s", server.Version(), runtime.GOOS, runtime.GOARCH)}}
	for _, tool := range [][3]string{{"go", "version", "Go"}, {"npm", "--version", "TypeScript"}} {
		f := finding{note, tool[0], "it is not on the PATH; only building plugins in " + tool[2] + " needs it"}
		if version, err := exec.CommandContext(ctx, tool[0], tool[1]).Output(); err == nil { //nolint:gosec // The words are above.
			f.State, f.Text = sound, strings.TrimSpace(string(version))
		}
		findings = append(findings, f)
	}
	return findings
}

func examineKeys(dir string, settings *config.Settings) (findings []finding) {
	for _, trusted := range settings.TrustedKeys {
		f := finding{sound, "trusted key", trusted.Key}
		if _, err := oci.ReadPublicKey(dir, trusted.Key); err != nil {
			f.State, f.Text = broken, err.Error()
		}
		findings = append(findings, f)
	}
	return findings
}

func examineMachine() []finding {
	restore := finding{sound, "restore", "only the pages that a call changed are copied back"}
	if !sandbox.RestoresByPage() {
		restore.Text = "all memory is copied back after a call; Linux 6.7 and later are faster"
	}
	confinement, err := worker.Probe()
	state, text := sound, fmt.Sprintf("Landlock version %d and seccomp", confinement.Landlock)
	if confinement.Landlock == 0 {
		state, text = warning, "seccomp alone, since this kernel has no Landlock"
	}
	text = "a worker is confined by " + text + ", and was kept from " + strings.Join(confinement.Refused, ", ")
	if err != nil {
		state, text = warning, "isolation: process cannot be used here: "+err.Error()
	} else if !worker.Confines {
		text = "a worker has no secret in its memory, but only Linux keeps it from files, sockets and programs"
	}
	return []finding{{state, "confinement", text}, restore}
}

func (a *app) examineStore(n *node.Node) []finding {
	kind := map[bool]string{false: "SQLite", true: "PostgreSQL"}[n.Store.Shared()]
	nodes, err := rollout.Nodes(n.Store)
	if err = cmp.Or(err, n.Ready()); err != nil {
		return []finding{{broken, "store", err.Error()}}
	}
	v := n.Current()
	findings := []finding{{sound, "store", kind + " takes writes"}, {sound, "version", "the files are version " + v.Workspace.Version}}
	if !v.InForce() {
		findings[1].State = note
		findings[1].Text += fmt.Sprintf(`, and the active one is %s; "toolgate reload" switches to them`, n.Active())
	}
	for _, other := range nodes {
		findings = append(findings, finding{map[bool]string{true: sound, false: warning}[other.Problem == ""], "node", standingOf(other, n.Active())})
	}
	if _, err := n.Ledger.Sign(0); errors.As(err, new(*ledger.Fault)) {
		findings = append(findings, finding{broken, "ledger", `it cannot be signed, until "toolgate audit set-aside": ` + err.Error()})
	}
	if unknown, _ := once.ListUnsettled(n.Store); len(unknown) > 0 {
		findings = append(findings, finding{warning, "writes", fmt.Sprintf(`%d of unknown outcome; see "toolgate writes list"`, len(unknown))})
	}
	if files := n.Started.TLS; files != nil {
		if _, err := server.TLS(a.dir, files, a.log); err != nil {
			findings = append(findings, finding{broken, "tls", err.Error()})
		}
	}
	return findings
}

func examineWorkspace(ctx context.Context, n *node.Version) []finding {
	w := n.Workspace
	findings := []finding{{sound, "workspace", fmt.Sprintf("it loads, with %d tools", len(w.Tools))}}
	for _, err := range w.Warnings {
		findings = append(findings, finding{warning, "workspace", err.Error()})
	}
	for _, err := range n.Secrets.Learn(ctx, w.Secrets()) {
		findings = append(findings, finding{warning, "secrets", err.Error()})
	}
	if n.Provider != nil {
		f := finding{sound, "oidc", "the provider's keys can be fetched"}
		if err := n.Provider.Check(ctx); err != nil {
			f.State, f.Text = broken, err.Error()
		}
		findings = append(findings, f)
	}
	for _, e := range n.CheckExtensions(ctx) {
		f := finding{sound, "extension " + e.Name, "it answers"}
		switch {
		case e.Err != nil:
			f.State, f.Text = broken, e.Err.Error()
		case e.Untried && !n.InForce():
			f.State, f.Text = note, "it starts, but is given no record until these files are the active version"
		case e.Untried && e.Behind > 0:
			f.State, f.Text = warning, "it starts, but was not tried, as another process is sending to it"
		case e.Untried:
			f.State, f.Text = note, "it starts, but was not tried, as it has every record"
		}
		if e.Behind > 0 {
			f.Text += fmt.Sprintf("; records that wait for it: %d", e.Behind)
		}
		findings = append(findings, f)
	}
	for _, plugin := range w.Plugins {
		f := finding{sound, "plugin " + plugin.Name, "it starts in the host's process"}
		if runnable, err := n.Prepare(ctx, plugin); err != nil {
			f.State, f.Text = broken, err.Error()
		} else if runnable.Isolated {
			f.Text = "it starts in a worker"
		}
		if plugin.Pin != nil && f.State == sound {
			f.Text += ", and is pinned to " + plugin.Pin.Origin()
		}
		findings = append(findings, f)
	}
	return findings
}
