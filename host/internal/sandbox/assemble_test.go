package sandbox_test

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Just enough of an assembler to write guests that no compiler would.

type code = []byte

func join(parts ...code) code { return slices.Concat(parts...) }
func number(n int) code       { return binary.AppendUvarint(nil, uint64(n)) }
func sized(b code) code       { return join(number(len(b)), b) }
func vector(items ...code) code {
	return join(number(len(items)), join(items...))
}

func signed(n int64) (b code) {
	for ; n < -64 || n > 63; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n)&0x7f)
}

func i32(n int) code       { return join(code{0x41}, signed(int64(n))) }
func i64(n int64) code     { return join(code{0x42}, signed(n)) }
func call(f int) code      { return join(code{0x10}, number(f)) }
func getGlobal(g int) code { return join(code{0x23}, number(g)) }
func setGlobal(g int) code { return join(code{0x24}, number(g)) }
func getLocal(l int) code  { return join(code{0x20}, number(l)) }
func setLocal(l int) code  { return join(code{0x21}, number(l)) }
func forever(body ...code) code {
	return join(code{0x03, 0x40}, join(body...), code{0x0c, 0}, end)
}

// trapIf traps if the i32 on the stack is not zero.
var trapIf = code{0x04, 0x40, 0x00, 0x0b}

var (
	end         = code{0x0b}
	drop        = code{0x1a}
	unreachable = code{0x00}
	notEqual    = code{0x47}
	load        = code{0x28, 2, 0}
	store       = code{0x36, 2, 0}
	memorySize  = code{0x3f, 0}
	memoryGrow  = code{0x40, 0}
	memoryFill  = code{0xfc, 11, 0}
	nullFunc    = code{0xd0, 0x70}
	tableGrow   = code{0xfc, 15, 0}
	tableSize   = code{0xfc, 16, 0}
)

type function struct {
	name string
	// signature is as in the host's own tables, with r for a funcref.
	signature string
	body      code
}

// A guest has a memory, a table of one entry, a mutable i32 global, a mutable
// v128 global and a passive data segment. Its imports are named module/name.
type guest struct {
	imports   []function
	functions []function
	pages     int
	// start is the number of the start function, counting from 1.
	start int
	// locals is how many i32 locals each function has, after its parameters.
	locals int
	// custom is the content of a custom section.
	custom code
}

func (g guest) assemble() []byte {
	var types, imports, declared, exports, bodies []code
	for i, f := range slices.Concat(g.imports, g.functions) {
		letters := strings.NewReplacer("i", "\x7f", "I", "\x7e", "r", "\x70")
		parameters, results, _ := strings.Cut(letters.Replace(f.signature), ":")
		types = append(types, join(code{0x60}, sized(code(parameters)), sized(code(results))))
		if cut := strings.LastIndex(f.name, "/"); i < len(g.imports) {
			imports = append(imports, join(sized(code(f.name[:cut])), sized(code(f.name[cut+1:])), code{0}, number(i)))
			continue
		}
		declared = append(declared, number(i))
		exports = append(exports, join(sized(code(f.name)), code{0}, number(i)))
		bodies = append(bodies, sized(join(code{1}, number(g.locals), code{0x7f}, f.body, end)))
	}
	section := func(id byte, content code) code { return join(code{id}, sized(content)) }
	var start, custom code
	if g.custom != nil {
		custom = section(0, g.custom)
	}
	if g.start > 0 {
		start = section(8, number(g.start-1))
	}
	return join(code("\x00asm\x01\x00\x00\x00"),
		section(1, vector(types...)), section(2, vector(imports...)), section(3, vector(declared...)),
		section(4, vector(code{0x70, 0, 1})), section(5, vector(join(code{0}, number(max(g.pages, 1))))),
		section(6, vector(join(code{0x7f, 1}, i32(0), end), join(code{0x7b, 1, 0xfd, 12}, make(code, 16), end))),
		section(7, vector(exports...)), start, section(12, number(1)), section(10, vector(bodies...)),
		section(11, vector(join(code{1}, sized(code("data"))))), custom)
}

// running returns a guest whose export run has the given body.
func running(body ...code) guest {
	return guest{functions: []function{{"run", ":", join(body...)}}}
}

func (g guest) importing(name, signature string) guest {
	g.imports = append(g.imports, function{name: name, signature: signature})
	return g
}
