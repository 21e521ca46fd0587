package sdk

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"unsafe"
)

// The Extism ABI moves eight bytes per call. Toolgate instead writes and reads
// these buffers in place; any other host never asks for them.
var directInput, directOutput []byte

func address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

//go:wasmexport toolgate_input
func inputBuffer(length uint32) uint32 {
	directInput = make([]byte, length)
	return uint32(address(directInput))
}

//go:wasmexport toolgate_output
func outputBuffer() uint64 { return address(directOutput)<<32 | uint64(len(directOutput)) }

// Serve runs the named tool on the host's input. The exports that "toolgate
// build" generates call it; a plugin's own code has no need to.
func Serve(name string) int32 {
	input := directInput
	if input == nil {
		input = load(extismInputOffset(), extismInputLength())
	}
	return reply(call(name, input))
}

func reply(output []byte, err error) int32 {
	switch {
	case err != nil:
		extismErrorSet(send([]byte(formatError(err))))
		return 1
	case directInput != nil:
		directOutput = output
	default:
		extismOutputSet(send(output), uint64(len(output)))
	}
	return 0
}

// describe also draws a random number, by which a build proves that two calls differ.
//
//go:wasmexport toolgate_describe
func describe() int32 {
	m, err := manifest()
	if err != nil {
		return reply(nil, err)
	}
	return reply(encode(object{{"manifest", m}, {"draw", rand.Uint64()}})) //nolint:gosec // This is the stream that a snapshot could replay.
}

// warm builds, before the snapshot, the caches that every call would otherwise
// build again. It runs no handler and sees no caller's data.
//
//go:wasmexport toolgate_warm
func warm() {
	// A call then starts with the whole interval to the next collection. This
	// comes first, since it also empties pools and shrinks the stack.
	runtime.GC()
	growStack()
	for size := 8; size <= 1024; size += 8 {
		warmBytes, warmPointers = make([]byte, size), make([]*byte, size/8)
	}
	seen := map[reflect.Type]bool{}
	warmType(reflect.TypeFor[Request](), seen)
	for _, t := range tools {
		warmType(t.input, seen)
		warmType(t.output, seen)
	}
}

// Allocating into these gives each small size class a span with room in it.
var (
	warmBytes    []byte
	warmPointers []*byte
)

// growStack spares calls from growing the stack, which means decoding every frame on it.
//
//go:noinline
func growStack() byte {
	var frame [48 << 10]byte
	return frame[len(warmBytes)]
}

func warmType(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] || ownJSON(t) || ownText(t) {
		return
	}
	seen[t] = true
	// A type's own marshaller may not expect a zero value.
	defer func() { _ = recover() }()
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		warmType(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			warmType(t.Field(i).Type, seen)
		}
	}
	zero := reflect.New(t).Interface()
	if text, err := encode(zero); err == nil {
		_ = decode(text, zero)
	}
}

// Linters see neither that the host calls these, nor that storing is a use.
var _ = []any{inputBuffer, outputBuffer, describe, warm, warmPointers}
