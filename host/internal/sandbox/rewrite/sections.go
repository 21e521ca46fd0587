package rewrite

import "strings"

const (
	typeI32       = 0x7f
	typeF64       = 0x7c
	typeV128      = 0x7b
	typeFuncRef   = 0x70
	typeExternRef = 0x6f
	typeFunction  = 0x60
	typeEmpty     = 0x40

	kindFunction = 0
	kindMemory   = 2
	kindGlobal   = 3
)

// section copies one section, entry by entry.
func (m *module) section(id byte, r *reader) {
	out := &m.sections[id]
	switch id {
	case sectionStart:
		m.expose(Start, kindFunction, m.function(r))
		return
	case sectionDataCount:
		out.length = r.u32()
		return
	}
	entry := map[byte]func(*reader, *writer){
		sectionType: m.signature, sectionImport: m.imported, sectionFunction: m.declared,
		sectionTable: m.table, sectionMemory: m.memory, sectionGlobal: m.global,
		sectionExport: m.exported, sectionElement: m.element, sectionCode: m.body, sectionData: m.data,
	}[id]
	count := r.count()
	if limit, ok := maxEntries[id]; ok && count > limit {
		fail("section %d has %d entries; the limit is %d", id, count, limit)
	}
	for range count {
		// Not all of these are kept, so they count themselves.
		if id != sectionImport && id != sectionExport {
			out.add()
		}
		entry(r, &out.writer)
	}
	if id != sectionFunction && id != sectionCode && id != sectionExport {
		m.overhead += int(count) * bytesPerEntry
	}
}

// expose is export, except under glue, which hides all but its own functions.
func (m *module) expose(name string, kind byte, index uint32) {
	if m.glue == nil {
		m.export(name, kind, index)
	}
}

func (m *module) export(name string, kind byte, index uint32) {
	exports := &m.sections[sectionExport]
	exports.add()
	exports.sized([]byte(name))
	exports.op(kind, index)
}

func isValueType(t byte) bool {
	return typeV128 <= t && t <= typeI32 || t == typeFuncRef || t == typeExternRef
}

func valueType(r *reader) byte {
	t := r.byte()
	if !isValueType(t) {
		fail("value type 0x%02x is not supported", t)
	}
	return t
}

// valueTypes copies at most limit types. The compiler pays for each at every use of a signature.
func valueTypes(r *reader, w *writer, limit uint32) []byte {
	n := r.count()
	if n > limit {
		fail("it has a list of %d parameters or results; the limit is %d", n, limit)
	}
	w.u32(n)
	for range n {
		w.put(valueType(r))
	}
	return w.out[len(w.out)-int(n):]
}

func (m *module) signature(r *reader, w *writer) {
	if form := r.byte(); form != typeFunction {
		fail("type form 0x%02x is not supported", form)
	}
	w.put(typeFunction)
	parameters, results := lettersOf(valueTypes(r, w, maxParameters)), lettersOf(valueTypes(r, w, maxResults))
	m.mostParameters, m.mostResults = max(m.mostParameters, len(parameters)), max(m.mostResults, len(results))
	m.signatures = append(m.signatures, parameters+":"+results)
	m.types++
}

func (m *module) declared(r *reader, w *writer) { w.u32(m.declare(r)) }

// limits reads a size range whose upper end is at most ceiling.
func limits(r *reader, w *writer, what string, ceiling uint32) (least, most uint32) {
	bounded := r.byte()
	if bounded > 1 {
		fail("a shared or 64-bit %s is not supported", what)
	}
	least, most = r.u32(), ceiling
	if bounded == 1 {
		most = min(r.u32(), ceiling)
	}
	if least > ceiling {
		fail("its %s starts at size %d; the limit is %d", what, least, ceiling)
	}
	w.op(1, least)
	w.u32(most)
	return least, most
}

func (m *module) table(r *reader, w *writer) {
	if m.sections[sectionTable].length > maxTables {
		fail("it has more than %d tables", maxTables)
	}
	w.put(valueType(r))
	least, most := limits(r, w, "table", MaxTableEntries)
	m.overhead += int(least) * bytesPerTableEntry
	m.tableRoom += int(most) * bytesPerTableEntry
}

func (m *module) memory(r *reader, w *writer) {
	if m.sections[sectionMemory].length > 1 {
		fail("it has more than one memory")
	}
	limits(r, w, "memory", 1<<16)
	m.expose(Memory, kindMemory, 0)
}

func (m *module) global(r *reader, w *writer) {
	t, mutable := valueType(r), r.byte()
	w.put(t, mutable)
	m.expression(r, w)
	switch {
	case mutable == 0:
	case t >= typeF64:
		m.expose(Global(m.restorable), kindGlobal, m.globals)
		m.restorable++
	default:
		m.opaque[m.globals] = true
	}
	m.globals++
}

func (m *module) exported(r *reader, _ *writer) {
	name, kind := string(r.sized()), r.byte()
	if strings.HasPrefix(name, reserved) {
		fail("it exports %q; names that start with %q are the host's", name, reserved)
	}
	switch kind {
	case kindFunction:
		index := r.index("function", m.functions)
		m.exports = append(m.exports, exported{Function{Name: name, Signature: m.signatures[m.typeOf[index]]}, m.moved(index)})
		m.expose(name, kind, m.moved(index))
	case kindGlobal:
		m.expose(name, kind, r.index("global", m.globals))
	default:
		m.export(name, kind, r.u32())
	}
}

func (m *module) element(r *reader, w *writer) {
	const inactive, explicitTable, expressions = 1, 2, 4
	flags := r.index("element form", 8)
	w.u32(flags)
	if flags&inactive == 0 {
		if flags&explicitTable != 0 {
			w.u32(r.u32())
		}
		m.expression(r, w)
	}
	if flags&(inactive|explicitTable) != 0 {
		w.put(r.byte())
	}
	n := r.count()
	w.u32(n)
	m.overhead += int(n) * bytesPerReference
	for range n {
		if flags&expressions != 0 {
			m.expression(r, w)
		} else {
			w.u32(m.function(r))
		}
	}
}

func (m *module) data(r *reader, w *writer) {
	const passive, explicitMemory = 1, 2
	flags := r.index("data form", 3)
	w.u32(flags)
	if flags == explicitMemory {
		w.u32(r.u32())
	}
	if flags != passive {
		m.expression(r, w)
	}
	w.sized(r.sized())
}

// expression copies a constant expression, which is a single instruction.
func (m *module) expression(r *reader, w *writer) {
	switch op := r.byte(); op {
	case opRefFunc:
		w.op(op, m.function(r))
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull, opVector:
		plain(op, r, w)
	default:
		fail("instruction 0x%02x is not supported in a constant", op)
	}
	if r.byte() != opEnd {
		fail("a constant has more than one instruction")
	}
	w.put(opEnd)
}
