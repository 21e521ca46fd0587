//go:build toolgate_reseed && go1.27 && !go1.28

package sdk

import "unsafe"

// A snapshot holds the runtime's random state, so math/rand and map order would
// repeat in every call. This file reaches into the runtime to replace that
// state. It is tied to the releases whose layout it has been tested with: under
// any other, the export is absent and the host starts a new instance per call.

//go:linkname globalRand runtime.globalRand
var globalRand struct {
	_     uintptr  // lock
	_     [32]byte // first seed
	state struct {
		output        [32]uint64
		seed          [4]uint64
		next, last, _ uint32
	}
}

//go:linkname m0 runtime.m0
var m0 byte

//go:linkname mrandinit runtime.mrandinit
func mrandinit(m unsafe.Pointer)

//go:wasmimport wasi_snapshot_preview1 random_get
func randomGet(buffer unsafe.Pointer, length uint32) uint32

// reseed puts eight new words at the head of the global generator. mrandinit
// takes four as the thread's seed, and four as the global generator's next one.
//
//go:wasmexport toolgate_reseed
func reseed() {
	const words = 8
	state := &globalRand.state
	if randomGet(unsafe.Pointer(&state.output), words*8) != 0 {
		panic("the host gave no randomness")
	}
	state.next, state.last = 0, words
	mrandinit(unsafe.Pointer(&m0))
}

// The host calls this, which linters do not see.
var _ = reseed
