package rewrite

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// malformed carries a decoding failure up to explain, so that the decoder reads
// as the grammar does.
type malformed string

func fail(format string, args ...any) {
	panic(malformed(fmt.Sprintf(format, args...)))
}

// explain, deferred, turns a failure into an error.
func explain(err *error) {
	switch cause := recover().(type) {
	case nil:
	case malformed:
		*err = errors.New(string(cause))
	default:
		panic(cause)
	}
}

// A reader consumes the WebAssembly binary format.
type reader struct{ rest []byte }

func (r *reader) done() bool { return len(r.rest) == 0 }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		fail("it is cut short")
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte { return r.take(1)[0] }

// leb returns the bytes of a LEB128 number of at most limit bytes.
func (r *reader) leb(limit int) []byte {
	for i := range min(limit, len(r.rest)) {
		if r.rest[i] < 0x80 {
			return r.take(uint32(i + 1))
		}
	}
	fail("a number is too long or cut short")
	return nil
}

func (r *reader) u32() uint32 {
	n, _ := binary.Uvarint(r.leb(5))
	if n > math.MaxUint32 {
		fail("a number is out of range")
	}
	return uint32(n)
}

// count reads the length of a vector. Every element takes a byte, so a longer
// one is a lie that a decoder would allocate for.
func (r *reader) count() uint32 {
	n := r.u32()
	if uint64(n) > uint64(len(r.rest)) {
		fail("it is cut short")
	}
	return n
}

func (r *reader) sized() []byte { return r.take(r.u32()) }

// index reads an index into a space that had limit entries before the rewrite,
// which keeps everything that the rewrite appends out of the guest's reach.
func (r *reader) index(space string, limit uint32) uint32 {
	i := r.u32()
	if i >= limit {
		fail("there is no %s %d", space, i)
	}
	return i
}

// A writer produces the binary format, always in its shortest encoding.
type writer struct{ out []byte }

func (w *writer) put(b ...byte) { w.out = append(w.out, b...) }

func (w *writer) u32(n uint32) { w.out = binary.AppendUvarint(w.out, uint64(n)) }

// positive writes n as a signed LEB128 number.
func (w *writer) positive(n uint32) {
	for ; n >= 0x40; n >>= 7 {
		w.put(byte(n) | 0x80)
	}
	w.put(byte(n))
}

func (w *writer) op(code byte, index uint32) {
	w.put(code)
	w.u32(index)
}

func (w *writer) constant(n uint32) {
	w.put(opI32Const)
	w.positive(n)
}

func (w *writer) sized(b []byte) {
	w.u32(uint32(len(b)))
	w.put(b...)
}

// A vector is the content of a section, to which entries can be added.
type vector struct {
	writer
	length uint32
}

// add counts one more entry, which the caller then writes, and returns its index.
func (v *vector) add() uint32 {
	v.length++
	return v.length - 1
}
