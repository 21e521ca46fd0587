package rewrite

const (
	// bytesPerStep is how much a bulk instruction may move for one step.
	bytesPerStep = 64
	// referenceCost prices ref.func as a bulk instruction of this length.
	referenceCost = 4096
)

// What the rewrite appends to each index space.
func (m *module) refuelFunction() uint32   { return m.kept }
func (m *module) absentFunction() uint32   { return m.kept + 1 }
func (m *module) chargeFunction() uint32   { return m.appended(len(m.replaced)) }
func (m *module) grownFunction() uint32    { return m.appended(len(m.replaced) + 1) }
func (m *module) fuelGlobal() uint32       { return m.globals }
func (m *module) taintedGlobal() uint32    { return m.globals + 1 }
func (m *module) referencesGlobal() uint32 { return m.globals + 2 }
func (m *module) crampedGlobal() uint32    { return m.globals + 3 }

// addMeter appends the import, the functions and the globals that metered code uses.
func (m *module) addMeter() {
	m.addImport(MeterModule, MeterFunction, m.addType(":i"))
	if m.replaced != nil {
		m.addImport(MeterModule, AbsentFunction, m.addType("i:"))
	}

	globals := &m.sections[sectionGlobal]
	for range 4 {
		globals.add()
		globals.put(typeI32, 1, opI32Const, 0, opEnd)
	}
	m.export(Global(m.restorable), kindGlobal, m.fuelGlobal())
	m.export(Tainted, kindGlobal, m.taintedGlobal())
	m.export(References, kindGlobal, m.referencesGlobal())
	m.export(Cramped, kindGlobal, m.crampedGlobal())

	// charge takes a length, pays for it and returns it.
	charge := writer{[]byte{0}}
	charge.op(opGlobalGet, m.fuelGlobal())
	charge.op(opLocalGet, 0)
	charge.constant(bytesPerStep)
	charge.put(opI32DivU)
	m.pay(&charge)

	// grown takes the result of table.grow, notes a failure, and returns it.
	grown := writer{[]byte{0}}
	grown.op(opLocalGet, 0)
	grown.constant(0)
	grown.put(opI32LtS, opIf, typeEmpty)
	grown.constant(1)
	grown.op(opGlobalSet, m.crampedGlobal())
	grown.put(opEnd)

	for _, body := range []writer{charge, grown} {
		body.op(opLocalGet, 0)
		body.put(opEnd)
		m.define(m.addType("i:i"), body.out)
	}
}

// steps pays for some steps, and returns where the first byte of their number is.
func (m *module) steps(w *writer, n uint32) (at int) {
	w.op(opGlobalGet, m.fuelGlobal())
	at = len(w.out) + 1
	w.constant(n)
	m.pay(w)
	return at
}

// pay takes the fuel and a price from the stack, and refuels when it runs out.
func (m *module) pay(w *writer) {
	w.put(opI32Sub)
	w.op(opGlobalSet, m.fuelGlobal())
	w.op(opGlobalGet, m.fuelGlobal())
	w.constant(0)
	w.put(opI32LtS, opIf, typeEmpty)
	w.op(opCall, m.refuelFunction())
	w.op(opGlobalSet, m.fuelGlobal())
	w.put(opEnd)
}

// charge pays for the length on top of the stack, and leaves it there.
func (m *module) charge(w *writer) { w.op(opCall, m.chargeFunction()) }

func (m *module) taint(w *writer) {
	w.constant(1)
	w.op(opGlobalSet, m.taintedGlobal())
}

func (m *module) countReference(w *writer) {
	m.makesReferences = true
	m.taint(w)
	w.op(opGlobalGet, m.referencesGlobal())
	w.constant(1)
	w.put(opI32Add)
	w.op(opGlobalSet, m.referencesGlobal())
	w.constant(referenceCost)
	m.charge(w)
	w.put(opDrop)
}
