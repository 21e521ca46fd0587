package sandbox

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unsafe"
)

const MaxWaitingPerPlugin = maxWaitingPerPlugin

// UsePortableMemory makes a Sandbox restore as it does on other systems than Linux.
func (s *Sandbox) UsePortableMemory() { s.portable = true }

// Idle describes the instances that wait for a plugin's next call.
type Idle struct {
	Count      int
	Restorable bool
	Memory     string
}

func (s *Sandbox) find(plugin Plugin) *program {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.programs[plugin.key()]
}

func (s *Sandbox) Idle(plugin Plugin) Idle {
	p := s.find(plugin)
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := Idle{Count: len(p.idle), Restorable: p.snapshot != nil}
	if len(p.idle) > 0 {
		idle.Memory = reflect.TypeOf(p.idle[0].memory).Elem().Name()
	}
	return idle
}

// Waiting counts the calls in a plugin's queue.
func (s *Sandbox) Waiting(plugin Plugin) int { return int(s.find(plugin).waiting.Load()) }

// Held returns what all plugins hold of the budget, the most that one does, and how many are loaded.
func (s *Sandbox) Held() (all, most, loaded int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.programs {
		most = max(most, p.used)
	}
	return s.budget.used, most, len(s.programs)
}

// Next describes the instance that a plugin's next call gets.
func (s *Sandbox) Next(t *testing.T, plugin Plugin) string {
	p := s.find(plugin)
	in, err := p.take(t.Context(), maxWait)
	if err != nil {
		t.Fatal(err)
	}
	defer p.park(in)
	return in.describe(t)
}

// Started describes an instance that has only run its own start, and knows nothing of snapshots.
func (s *Sandbox) Started(t *testing.T, plugin Plugin) string {
	p := s.find(plugin)
	defer func(kept *snapshot) { p.snapshot = kept }(p.snapshot)
	p.snapshot = nil
	in, err := p.take(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer in.discard()
	return in.describe(t)
}

// describe reads the engine's own record of the instance, so that it does not depend on what the rewrite exports.
func (in *instance) describe(t *testing.T) string {
	var out strings.Builder
	engine := reflect.ValueOf(in.module).Elem()
	memory := engine.FieldByName("MemoryInstance").Elem().FieldByName("Buffer").Bytes()
	fmt.Fprintf(&out, "memory %d %.8x, globals", len(memory), sha256.Sum256(memory))
	for _, global := range engine.FieldByName("Globals").Seq2() {
		value := global.MethodByName("Value").Call(nil)
		if global.Elem().FieldByName("Type").FieldByName("ValType").Uint() != 0x7b {
			value = value[:1]
		}
		for _, half := range value {
			fmt.Fprint(&out, " ", half.Uint())
		}
	}
	tables := sha256.New()
	for _, table := range engine.FieldByName("Tables").Seq2() {
		references := table.Elem().FieldByName("References").Interface().([]uintptr)
		// Each points at a record of this instance, which starts with the address of the code.
		for _, function := range unsafe.Slice((**uintptr)(unsafe.Pointer(unsafe.SliceData(references))), len(references)) {
			if function == nil {
				function = new(uintptr)
			}
			fmt.Fprintln(tables, *function)
		}
	}
	segments := sha256.New()
	for _, kind := range []string{"DataInstances", "ElementInstances"} {
		for _, segment := range engine.FieldByName(kind).Seq2() {
			fmt.Fprintln(segments, segment.Len())
		}
	}
	for name, function := range in.exports {
		if function != nil && (len(*function.stack) == 0 || len(*function.stack) > maxKeptStack) {
			t.Errorf("%s keeps a stack of %d bytes", name, len(*function.stack))
		}
	}
	// The kernel's buffers are kept, but empty.
	host := in.visit
	blocks, space := len(host.kernel.blocks), len(host.kernel.space.content)
	host.kernel.blocks, host.kernel.space = nil, buffer{}
	fmt.Fprintf(&out, ", tables %.8x, segments %.8x, blocks %d %d, host %+v", tables.Sum(nil), segments.Sum(nil), blocks, space, host)
	return out.String()
}
