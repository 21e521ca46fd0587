package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/worker"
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
		findings := examineMachine()
		a.log = slog.New(slog.DiscardHandler) // All that it would say is among the findings.
		if err := a.withHost(ctx, func(_ *host.Host, n *node.Node) error {
			findings = append(findings, examineWorkspace(ctx, n)...)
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

func examineWorkspace(ctx context.Context, n *node.Node) []finding {
	w := n.Workspace
	findings := []finding{{sound, "workspace", fmt.Sprintf("it loads, with %d tools", len(w.Tools))}}
	for _, err := range w.Warnings {
		findings = append(findings, finding{warning, "workspace", err.Error()})
	}
	for _, err := range n.Secrets.Learn(ctx, w.Secrets()) {
		findings = append(findings, finding{warning, "secrets", err.Error()})
	}
	for _, e := range n.CheckExtensions(ctx) {
		f := finding{sound, "extension " + e.Name, "it answers"}
		switch {
		case e.Err != nil:
			f.State, f.Text = broken, e.Err.Error()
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
		findings = append(findings, f)
	}
	return findings
}
