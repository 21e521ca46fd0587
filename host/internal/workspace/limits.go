package workspace

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// Memory is the budget of all plugins together.
func (w *Workspace) Memory() int { return cmp.Or(int(w.Settings.Limits.Memory), sandbox.DefaultBudget) }

// maxMemory is as much as the engine can address.
const maxMemory = 2 << 30

func (w *Workspace) limitsOf(settings config.Plugin, report *config.Report) (sandbox.Limits, effect.Limits) {
	given, share := settings.Limits, w.Memory()/2
	switch at := settings.Place.At("limits", "memory"); {
	case given.Memory > maxMemory:
		report.Errorf(at, "a plugin can have up to 2GiB")
	case int(given.Memory) > share:
		report.Errorf(at, "no plugin may have more than half of the host's memory, which is %s; raise limits.memory at the top of this file", humanize.IBytes(uint64(w.Memory())))
	}
	effects := effect.DefaultLimits
	guest := GuestLimits(settings, share)
	return guest, effect.Limits{
		Response:  guest.Request,
		Written:   cmp.Or(int(given.Written), effects.Written),
		OpenFiles: cmp.Or(int(given.OpenFiles), effects.OpenFiles),
		Effects:   cmp.Or(int(given.Effects), effects.Effects),
	}
}

// GuestLimits fills in the defaults of a plugin that may have some share of the host's memory.
func GuestLimits(settings config.Plugin, share int) sandbox.Limits {
	given, guest := settings.Limits, sandbox.DefaultLimits
	return sandbox.Limits{
		Timeout: cmp.Or(time.Duration(given.Timeout), guest.Timeout),
		Memory:  cmp.Or(int(given.Memory), min(guest.Memory, share)),
		Output:  cmp.Or(int(given.Output), guest.Output),
		Request: cmp.Or(int(given.Response), effect.DefaultLimits.Response),
		Log:     cmp.Or(int(given.Log), guest.Log),
		Compile: time.Duration(given.Compile),
	}
}
