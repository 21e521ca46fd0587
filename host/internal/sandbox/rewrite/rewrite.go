// Package rewrite turns a WebAssembly module into one that the host can stop
// and can put back as it was. It is bytes to bytes, and runs nothing.
//
// The result counts its own steps and calls MeterModule.MeterFunction at
// intervals; it exports its memory, its mutable globals and its start function;
// it reports changes that a snapshot cannot undo; its tables are bounded; and
// an import that the host does not offer fails only when it is called.
package rewrite

import (
	"bytes"
	"errors"
	"strconv"
)

// Version changes whenever the result for some module does, so that a cache can tell.
const Version = "32b7ec68"

// The imports that the rewrite adds.
const (
	MeterModule = "toolgate:meter"
	// MeterFunction takes nothing, and returns the number of steps to run before it is called again.
	MeterFunction = "refuel"
	// AbsentFunction takes an index into Result.Absent, and must not return.
	AbsentFunction = "absent"
)

// The exports that the rewrite adds.
const (
	reserved = "toolgate."

	// Memory is the linear memory, if the module has one.
	Memory = reserved + "memory"
	// Start is the start function, which no longer runs on instantiation.
	Start = reserved + "start"
	// Tainted is a global that becomes 1 when the guest changes state that
	// cannot be restored from outside: tables, segments and non-numeric globals.
	Tainted = reserved + "tainted"
	// Cramped is a global that becomes 1 when a table could not grow.
	Cramped = reserved + "cramped"
	// References is a global that counts ref.func, for which the engine allocates.
	References = reserved + "references"
)

// Global names the export of the n-th mutable numeric global, counting from 0. The meter's is the last.
func Global(n int) string { return reserved + "global." + strconv.Itoa(n) }

const (
	// MaxTableEntries is the size that a table may start at or grow to.
	MaxTableEntries = 1 << 18
	// MaxReferences is how far the host may let References count.
	MaxReferences = 1 << 16
)

// Limits on what a module may declare.
const (
	maxTables      = 8
	maxParameters  = 128
	maxResults     = 16
	maxLocals      = 50_000
	maxTotalLocals = 5_000_000
	maxOverhead    = 64 << 20
)

// maxEntries has the limits of the lists that are kept track of.
var maxEntries = map[byte]uint32{sectionType: 100_000, sectionImport: 10_000, sectionFunction: 1_000_000, sectionGlobal: 1_000_000, sectionExport: 100_000}

// What the engine allocates for each instance, rounded up.
const (
	bytesPerEntry      = 128
	bytesPerReference  = 64
	bytesPerTableEntry = 16
)

const (
	sectionCustom    = 0
	sectionType      = 1
	sectionImport    = 2
	sectionFunction  = 3
	sectionTable     = 4
	sectionMemory    = 5
	sectionGlobal    = 6
	sectionExport    = 7
	sectionStart     = 8
	sectionElement   = 9
	sectionCode      = 10
	sectionData      = 11
	sectionDataCount = 12
)

var (
	header       = []byte("\x00asm\x01\x00\x00\x00")
	sectionOrder = []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 10, 11}
)

// module is the rewrite in progress.
type module struct {
	sections [sectionDataCount + 1]vector

	// The sizes of the guest's own index spaces.
	types, functions, globals uint32
	// signatures has each type's, and typeOf each function's type.
	signatures []string
	typeOf     []uint32
	exports    []exported
	linkage
	outlining bool
	// opaque marks the mutable globals that the host cannot read whole.
	opaque map[uint32]bool
	// restorable counts the other mutable globals.
	restorable int
	locals     uint64
	// The longest lists in any signature.
	mostParameters, mostResults int

	// overhead is what each instance takes, and tableRoom what table.grow could add.
	overhead, tableRoom          int
	growsTables, makesReferences bool
}

// A Result is a rewritten module.
type Result struct {
	Module []byte
	// Overhead is the most bytes that an instance takes for all but its linear memory and its stack.
	Overhead int
	// Absent are the functions that the guest imports in vain.
	Absent []Function
}

// A Function is an import or an export. Its Signature is the parameters, a colon and the results,
// with i for an i32, I for an i64, f for an f32 and F for an f64.
type Function struct{ From, Name, Signature string }

// Module rewrites wasm for a host that offers some functions. It refuses any section
// or instruction that it does not know, but does not check types: validate wasm first.
func Module(wasm []byte, offers func(Function) bool) (rewritten Result, err error) {
	defer explain(&err)
	m := &module{keeps: offers}
	m.read(wasm)
	if m.growsTables {
		m.overhead += m.tableRoom
	}
	if m.makesReferences {
		m.overhead += MaxReferences * bytesPerReference
	}
	if m.overhead > maxOverhead {
		fail("its tables, segments, imports and globals would take over %d bytes in each instance", maxOverhead)
	}
	for i, absent := range m.replaced {
		rewritten.Absent = append(rewritten.Absent, absent.Function)
		standIn := writer{[]byte{0}}
		standIn.constant(uint32(i))
		standIn.op(opCall, m.absentFunction())
		standIn.put(opUnreachable, opEnd)
		m.define(absent.typeIndex, standIn.out)
	}
	m.addMeter()
	rewritten.Module, rewritten.Overhead = m.write(len(wasm)), m.overhead
	return rewritten, nil
}

// Outline returns the functions that a module exports, and those that it imports in vain.
// It reads no code, so its cost is small whatever the module is like.
func Outline(wasm []byte, offers func(Function) bool) (exports, absent []Function, err error) {
	defer explain(&err)
	m := &module{keeps: offers, outlining: true}
	m.read(wasm)
	for _, e := range m.exports {
		exports = append(exports, e.Function)
	}
	for _, replaced := range m.replaced {
		absent = append(absent, replaced.Function)
	}
	return exports, absent, nil
}

// CheckHeader says what a file is, if it is not a core module.
func CheckHeader(wasm []byte) error {
	switch {
	case bytes.HasPrefix(wasm, header):
		return nil
	case bytes.HasPrefix(header, wasm):
		return errors.New("it is empty or cut short")
	case len(wasm) >= len(header) && bytes.HasPrefix(wasm, header[:4]) && wasm[6] == 1:
		return errors.New("it is a WebAssembly component, and a plugin is a core module; build it for wasm32-wasip1 or wasm32-unknown-unknown, with an Extism PDK")
	}
	return errors.New("it is not a valid WebAssembly module")
}

func (m *module) read(wasm []byte) {
	if err := CheckHeader(wasm); err != nil {
		fail("%v", err)
	}
	m.opaque = map[uint32]bool{}
	r := &reader{wasm[len(header):]}
	expected := sectionOrder
	for !r.done() {
		id, body := r.byte(), &reader{r.sized()}
		if id == sectionCustom {
			continue // Names and debug data would point at the wrong code.
		}
		at := bytes.IndexByte(expected, id)
		if at < 0 {
			fail("section %d is unknown or out of order", id)
		}
		if expected = expected[at+1:]; m.outlining && (id == sectionCode || id == sectionElement || id == sectionData) {
			m.sections[id].length = body.count()
			continue
		}
		m.section(id, body)
		if !body.done() {
			fail("section %d is longer than its content", id)
		}
	}
	if m.sections[sectionCode].length != m.sections[sectionFunction].length {
		fail("its functions and their bodies differ in number")
	}
}

func (m *module) write(sizeHint int) []byte {
	w := writer{make([]byte, 0, sizeHint+sizeHint/4)}
	w.put(header...)
	for _, id := range sectionOrder {
		section := &m.sections[id]
		if section.length == 0 {
			continue
		}
		var length writer
		length.u32(section.length)
		w.op(id, uint32(len(length.out)+len(section.out)))
		w.put(length.out...)
		w.put(section.out...)
	}
	return w.out
}
