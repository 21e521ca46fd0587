package sandbox

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/tetratelabs/wazero"
)

// A Solo is the Sandbox of one plugin, in a process that has nothing else. Once it is made, it opens no file.
type Solo struct {
	sandbox *Sandbox
	plugin  Plugin
	module  Inert
}

// NewSolo returns a Solo that takes its memory from the budget of a host.
func NewSolo(plugin Plugin, budget int, lend Lender) (*Solo, error) {
	RestoresByPage()
	s, err := open(wazero.NewRuntimeConfig(), wazero.NewCompilationCache(), "", budget)
	if err != nil {
		return nil, err
	}
	// With the right to make more of these, it could hold memory that nothing counts.
	only := newImageFile()
	s.imageFile = func() *os.File { return only }
	s.budget.lender, plugin.Isolated = lend, false
	return &Solo{sandbox: s, plugin: plugin}, nil
}

// Compile does what a compiler process does, and keeps the code in memory. It
// runs none of it. Past so much memory, it ends the process.
func (s *Solo) Compile(module []byte, memory int) error {
	compiling, done := context.WithCancel(context.Background())
	defer done()
	go exitWhenFull(compiling, memory)
	defer debug.FreeOSMemory()
	s.module = module
	return compileWith(s.sandbox.runtime, module)
}

// soloSize is about what such a process takes before it has an instance.
func soloSize(module []byte) int { return 16<<20 + 10*len(module) }

// Run is Sandbox.Run, and calls began as the job's timeout starts. With no export, it only starts the plugin.
func (s *Solo) Run(ctx context.Context, export string, input []byte, effects Effects, began func()) ([]byte, error) {
	if export == "" {
		return nil, s.sandbox.Prepare(ctx, s.plugin, s.module.Module)
	}
	return s.sandbox.Run(ctx, Job{Plugin: s.plugin, Export: export, Input: input, began: began}, effects)
}

// Shed closes the idle instances.
func (s *Solo) Shed() { s.sandbox.closeIdleSince(time.Now()) }
