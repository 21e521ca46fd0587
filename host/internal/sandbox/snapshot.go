package sandbox

import (
	"bytes"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// A snapshot is the state of a module that has just started.
type snapshot struct {
	image     image
	size      int
	globals   []uint64
	variables variables
}

func takeSnapshot(in *instance) (*snapshot, error) {
	content := in.memory.bytes()
	s := &snapshot{size: len(content), variables: in.variables}
	for _, global := range in.globals {
		s.globals = append(s.globals, global.Get())
	}
	var err error
	if !in.program.sandbox.portable {
		s.image, err = newMappedImage(content, in.program.sandbox.imageFile)
	}
	if s.image == nil {
		s.image = copiedImage(bytes.Clone(content))
	}
	return s, err
}

// restore makes the instance equal to the snapshot, or reports that it cannot.
func (s *snapshot) restore(in *instance) bool {
	if in.tainted.Get() != 0 {
		return false
	}
	resized := len(in.memory.bytes()) != s.size
	if in.resident > s.size+maxResident {
		in.resident = s.size // Both kinds of memory let go of so much.
	}
	if in.memory.reset() != nil || resized && !in.announceSize() {
		return false
	}
	for i, global := range in.globals {
		global.Set(s.globals[i])
	}
	in.variables = s.variables.clone()
	return true
}

// announceSize tells the engine that the memory has the snapshot's size again.
// WebAssembly cannot shrink a memory, but wazero adopts whatever buffer its
// allocator answers a growth with. The size is checked, so an engine that stops
// doing so costs a new instance and leaks nothing.
func (in *instance) announceSize() bool {
	memory := in.module.ExportedMemory(rewrite.Memory)
	in.rewinding = true
	_, ok := memory.Grow(1)
	in.rewinding = false
	return ok && int(memory.Size()) == len(in.memory.bytes())
}
