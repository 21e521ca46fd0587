package rewrite

import (
	"cmp"
	"slices"
)

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28
	opLastAccess   = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32LtS       = 0x48
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32DivU      = 0x6e
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opBulk         = 0xfc
	opVector       = 0xfd
)

// maxRun is the most instructions that any path may run between two steps.
// Without it one huge function, or the way back out of a deep recursion, could
// run for minutes on a handful of steps.
const maxRun = 1024

// A code is one function body being metered.
type code struct {
	*module
	r *reader
	w writer
	// added is where the meter writes: w, or nowhere under glue.
	added *writer
	// run is the longest unmetered path to this point, in instructions.
	run int
	// firstStep is where the number of the first step is, or 0 before that.
	firstStep int
	// These bound the size of the function's frame.
	variables, instructions, merges int
	calls                           bool
	// open holds the enclosing blocks, innermost last.
	open []block
}

// A block remembers the longest unmetered paths into it and to its end.
type block struct{ entry, exit int }

func (m *module) body(r *reader, w *writer) {
	c := code{module: m, r: &reader{r.sized()}, open: []block{{}}}
	c.w.out = make([]byte, 0, len(c.r.rest)+64)
	if c.added = &c.w; m.glue != nil {
		c.added = &writer{}
	}
	c.declareLocals()
	entry := len(c.w.out)
	for len(c.open) > 0 {
		// Entering a function is a step, paid before control can go anywhere. Many
		// functions start with a loop, whose step then serves for both.
		op := c.r.byte()
		leaves := op < opDrop && op != opBlock && op != opLoop
		if c.run++; c.run > maxRun || leaves && c.firstStep == 0 {
			c.meter()
		}
		c.instructions++
		c.instruction(op)
	}
	if !c.r.done() {
		fail("a function goes on after its end")
	}
	c.priceFrame(entry)
	w.sized(c.w.out)
}

// priceFrame makes a function that may recurse pay for the largest frame that it
// could have, so that the stack grows only so far between two of the host's looks at it.
func (c *code) priceFrame(entry int) {
	const valuesPerStep, cheap = 16, 32
	price := (c.instructions*max(c.mostResults, 1) + (c.variables+c.mostParameters+int(c.globals))*c.merges) / valuesPerStep
	switch {
	case !c.calls || price <= 1 || c.glue != nil:
	case price <= cheap:
		c.w.out[c.firstStep] = byte(price)
	default:
		// The first step may be a loop's, which must stay cheap.
		var fee writer
		c.steps(&fee, uint32(min(price, 1<<20)))
		c.w.out = slices.Insert(c.w.out, entry, fee.out...)
	}
}

func (c *code) declareLocals() {
	groups, locals := c.r.count(), uint64(0)
	c.w.u32(groups)
	for range groups {
		n := c.r.u32()
		c.w.u32(n)
		c.w.put(valueType(c.r))
		locals += uint64(n)
	}
	c.variables = int(locals)
	if c.locals += locals; locals > maxLocals || c.locals > maxTotalLocals {
		fail("it has more than %d locals in a function, or %d in all", maxLocals, maxTotalLocals)
	}
}

func (c *code) meter() {
	c.run, c.firstStep = 0, cmp.Or(c.firstStep, c.steps(c.added, 1))
}

func (c *code) instruction(op byte) {
	r, w := c.r, &c.w
	switch op {
	case opBlock, opLoop, opIf:
		c.enter(op)
	case opElse:
		w.put(op)
		inner := &c.open[len(c.open)-1]
		inner.exit, c.run = max(inner.exit, c.run), inner.entry
	case opEnd:
		c.merges++
		w.put(op)
		c.run = max(c.run, c.open[len(c.open)-1].exit)
		c.open = c.open[:len(c.open)-1]
	case opBr, opBrIf:
		w.op(op, c.label())
	case opBrTable:
		n := r.count()
		w.op(op, n)
		for range n + 1 {
			w.u32(c.label())
		}
	case opCall:
		c.calls = true
		w.op(op, c.function(r))
	case opCallIndirect:
		c.calls = true
		w.op(op, r.index("type", c.types))
		w.u32(r.u32())
	case opGlobalGet, opGlobalSet:
		global := r.index("global", c.globals)
		if op == opGlobalSet && c.opaque[global] {
			c.taint(c.added)
		}
		w.op(op, global)
	case opTableSet:
		c.taint(c.added)
		w.op(op, r.u32())
	case opRefFunc:
		c.countReference(c.added)
		w.op(op, c.function(r))
	case opBulk:
		c.bulk()
	default:
		plain(op, r, w)
	}
}

func (c *code) enter(op byte) {
	c.w.put(op)
	if next := c.r.rest; len(next) > 0 && (next[0] == typeEmpty || isValueType(next[0])) {
		c.w.put(c.r.byte())
	} else {
		c.w.positive(c.r.index("type", c.types))
	}
	entered := block{entry: c.run}
	if op == opIf {
		entered.exit = c.run
	}
	c.open = append(c.open, entered)
	if op == opLoop {
		c.meter()
	}
}

// label reads a branch target, and carries the current run there.
func (c *code) label() uint32 {
	depth := c.r.index("label", uint32(len(c.open)))
	target := &c.open[len(c.open)-1-int(depth)]
	target.exit = max(target.exit, c.run)
	return depth
}

const tableGrow = 15

// bulkInstructions describes the instructions after opBulk. The first eight are
// plain conversions.
var bulkInstructions = [...]struct {
	indexes        int
	charge, taints bool
}{
	8:  {2, true, false},  // memory.init
	9:  {1, false, true},  // data.drop
	10: {2, true, false},  // memory.copy
	11: {1, true, false},  // memory.fill
	12: {2, true, true},   // table.init
	13: {1, false, true},  // elem.drop
	14: {2, true, true},   // table.copy
	15: {1, true, true},   // table.grow
	16: {1, false, false}, // table.size
	17: {1, true, true},   // table.fill
}

func (c *code) bulk() {
	op := c.r.index("bulk instruction", uint32(len(bulkInstructions)))
	kind := bulkInstructions[op]
	if kind.taints {
		c.taint(c.added)
	}
	if kind.charge {
		c.charge(c.added)
	}
	c.w.op(opBulk, op)
	for range kind.indexes {
		c.w.u32(c.r.u32())
	}
	if op == tableGrow {
		c.growsTables = true
		c.added.op(opCall, c.grownFunction())
	}
}

// plain copies an instruction that the rewrite has no business with.
func plain(op byte, r *reader, w *writer) {
	w.put(op)
	switch {
	case opFirstNumeric <= op && op <= opLastNumeric, op == opUnreachable, op == opNop,
		op == opReturn, op == opDrop, op == opSelect, op == opRefIsNull:
	case opLocalGet <= op && op <= opLocalTee, op == opTableGet, op == opMemorySize, op == opMemoryGrow:
		w.u32(r.u32())
	case opFirstAccess <= op && op <= opLastAccess:
		access(r, w)
	case op == opI32Const:
		w.put(r.leb(5)...)
	case op == opI64Const:
		w.put(r.leb(10)...)
	case op == opF32Const:
		w.put(r.take(4)...)
	case op == opF64Const:
		w.put(r.take(8)...)
	case op == opSelectTyped:
		valueTypes(r, w, 1)
	case op == opRefNull:
		w.put(valueType(r))
	case op == opVector:
		vectorInstruction(r, w)
	default:
		fail("instruction 0x%02x is not supported", op)
	}
}

// access copies the alignment and offset of a load or store.
func access(r *reader, w *writer) {
	w.u32(r.index("alignment", 5))
	w.u32(r.u32())
}

func vectorInstruction(r *reader, w *writer) {
	op := r.index("vector instruction", 256)
	w.u32(op)
	switch {
	case op <= 11, op == 92, op == 93: // loads and stores
		access(r, w)
	case op == 12, op == 13: // v128.const, i8x16.shuffle
		w.put(r.take(16)...)
	case 21 <= op && op <= 34: // extract and replace a lane
		w.put(r.byte())
	case 84 <= op && op <= 91: // load and store a lane
		access(r, w)
		w.put(r.byte())
	}
}
