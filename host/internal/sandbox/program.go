package sandbox

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// A program is a compiled plugin with its snapshot and its instances.
type program struct {
	sandbox *Sandbox
	Plugin

	// loaded is closed once the fields below it are final.
	loaded   chan struct{}
	loadedAt time.Time
	err      error
	compiled wazero.CompiledModule
	// snapshot is nil if the module cannot be restored, and so starts anew for each call.
	snapshot *snapshot

	running chan struct{}
	waiting atomic.Int32

	mu   sync.Mutex
	idle []*instance
}

func newProgram(s *Sandbox, plugin Plugin) *program {
	return &program{
		sandbox: s,
		Plugin:  plugin,
		loaded:  make(chan struct{}),
		running: make(chan struct{}, maxRunningPerPlugin),
	}
}

func (p *program) load(module func() ([]byte, error)) {
	defer func() {
		// The module is a stranger's, and the compiler reports some faults by panicking.
		if cause := recover(); cause != nil {
			p.err = p.unusable(fmt.Errorf("%v", cause))
		}
		if p.err != nil && p.compiled != nil {
			_ = p.compiled.Close(p.sandbox.lifetime)
		}
		p.loadedAt = time.Now()
		close(p.loaded)
	}()
	p.err = p.compileAndStart(module)
}

func (p *program) compileAndStart(module func() ([]byte, error)) (err error) {
	if p.compiled, err = p.sandbox.compile(p.Digest, module); err != nil {
		return p.unusable(err)
	}
	if memory, ok := p.compiled.ExportedMemories()[rewrite.Memory]; ok && int64(memory.Min())*pageSize > int64(p.Limits.Memory) {
		return p.overMemory()
	}
	first, err := p.newInstance()
	if err != nil {
		return err
	}
	if !first.restorable() {
		p.park(first)
		return nil
	}
	defer first.close()
	if p.snapshot, err = takeSnapshot(first); err != nil {
		return p.unusable(err)
	}
	return nil
}

func (p *program) failedBefore(t time.Time) bool {
	select {
	case <-p.loaded:
		return p.err != nil && p.loadedAt.Before(t)
	default:
		return false
	}
}

func (p *program) unusable(cause error) *Error {
	return errorf(Unusable, "plugin %s cannot be loaded: %v", p.Name, cause)
}

func (p *program) overMemory() *Error {
	return errorf(OverLimit, "the plugin needs more than its %d bytes of memory (limits.memory)", p.Limits.Memory)
}
