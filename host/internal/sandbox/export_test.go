package sandbox

import (
	"bytes"
	"fmt"
	"reflect"
)

const MaxRunningPerPlugin = maxRunningPerPlugin

// UsePortableMemory makes a Sandbox restore as it does on other systems than Linux.
func (s *Sandbox) UsePortableMemory() { s.portable = true }

// Idle describes the instances that wait for a plugin's next call.
type Idle struct {
	Count      int
	Restorable bool
	Memory     string
}

func (s *Sandbox) Idle(plugin Plugin) Idle {
	p := s.programs[programKey{plugin.Name, plugin.Digest}]
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := Idle{Count: len(p.idle), Restorable: p.snapshot != nil}
	if len(p.idle) > 0 {
		idle.Memory = reflect.TypeOf(p.idle[0].memory).Elem().Name()
	}
	return idle
}

// CompareWithSnapshot says how an idle instance differs from one that has never run.
func (s *Sandbox) CompareWithSnapshot(plugin Plugin) error {
	p := s.programs[programKey{plugin.Name, plugin.Digest}]
	unused, err := p.newInstance()
	if err != nil {
		return err
	}
	defer unused.close()
	for _, in := range p.idle {
		if !bytes.Equal(in.memory.bytes(), unused.memory.bytes()) {
			return fmt.Errorf("its memory differs, with %d bytes for %d", len(in.memory.bytes()), len(unused.memory.bytes()))
		}
		for i, global := range in.globals {
			if global.Get() != unused.globals[i].Get() {
				return fmt.Errorf("global %d differs", i)
			}
		}
		for name, function := range in.exports {
			if function != nil && (stackSize(function) == 0 || stackSize(function) > maxKeptStack) {
				return fmt.Errorf("%s keeps a stack of %d bytes", name, stackSize(function))
			}
		}
		if in.kernel.size() != 0 || !reflect.DeepEqual(in.variables, unused.variables) || in.printed != nil || in.response.Status != 0 {
			return fmt.Errorf("the host keeps something of the last call: %+v", in.visit)
		}
	}
	return nil
}
