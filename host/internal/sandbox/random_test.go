package sandbox_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
)

// A writer makes random valid code that always ends. Local 0 is an address or a
// parameter, 1 and 2 are for any use, and the rest count loops.
type writer struct {
	*rand.Rand
	imports int
	// callable counts the functions, each i32 to i32, that have been written.
	callable int
	// safe code never traps or returns early. Only tainting code changes tables, segments and vectors.
	safe, tainting bool
}

const (
	randomPages   = 16
	randomHelpers = 4
	maxNesting    = 4
)

func newWriter(seed uint64, imports int) *writer {
	return &writer{Rand: rand.New(rand.NewPCG(seed, 7)), imports: imports}
}

// guest returns helpers that call only earlier ones. Add the imports to it.
func (w *writer) guest() guest {
	g := guest{pages: randomPages, locals: 3 + maxNesting + 1}
	for ; w.callable < randomHelpers; w.callable++ {
		g.functions = append(g.functions, function{fmt.Sprint("helper", w.callable), "i:i", join(w.statements(2), w.value(2))})
	}
	return g
}

func (w *writer) masked(mask, depth int) code { return join(w.value(depth), i32(mask), code{0x71}) }
func (w *writer) address(depth int) code      { return w.masked(randomPages<<15-1, depth) }

// scribble writes to the last word of memory, wherever growth has put it.
func (w *writer) scribble() code {
	return join(memorySize, i32(16), code{0x74}, i32(4), code{0x6b}, i32(-1), store)
}

func (w *writer) value(depth int) code {
	if depth--; depth < 0 {
		return []code{i32(int(int32(w.Uint32()))), i32(w.IntN(4)), getLocal(w.IntN(3)), getGlobal(0), memorySize, tableSize}[w.IntN(6)]
	}
	switch choice := w.IntN(12); {
	case choice == 0:
		return join(w.address(depth), load)
	case choice == 1 && w.callable > 0:
		return join(w.value(depth), call(w.imports+w.IntN(w.callable)))
	case choice == 2:
		return join(code{0x02, 0x7f}, w.value(depth), w.value(depth), code{0x0d, 0}, drop, w.value(depth), end)
	case choice == 3:
		return join(w.value(depth), w.value(depth), w.value(depth), code{0x1c, 1, 0x7f})
	case choice == 4:
		return join(w.value(depth), code{0xfd, 17}, getGlobal(1), code{0xfd, 0xae, 1, 0xfd, 27, byte(w.IntN(4))})
	case choice == 5:
		return join(w.value(depth), code{0xb7, 0x9f, 0xfc, 2})
	case choice == 6 && !w.safe:
		return join(w.value(depth), call(0))
	case choice == 7 && !w.safe && w.IntN(4) == 0:
		return join(w.value(depth), w.value(depth), code{0x6d})
	}
	return join(w.value(depth), w.value(depth), code{[]byte{0x6a, 0x6b, 0x6c, 0x73, 0x77, 0x48}[w.IntN(6)]})
}

func (w *writer) statements(depth int) (out code) {
	for range 1 + w.IntN(5) {
		out = join(out, w.statement(depth))
	}
	return out
}

func (w *writer) statement(depth int) code {
	switch choice := w.IntN(14); {
	case choice == 0:
		return join(w.value(2), setLocal(1+w.IntN(2)))
	case choice == 1:
		return join(w.value(2), setGlobal(0))
	case choice == 2:
		return join(w.address(1), w.value(1), w.masked(1<<17-1, 1), memoryFill)
	case choice == 3:
		return join(w.address(1), w.address(1), w.masked(1<<13-1, 1), code{0xfc, 10, 0, 0})
	case choice == 4 && w.IntN(4) == 0:
		// Longer than the meter lets any path run.
		return bytes.Repeat(join(getLocal(1), i32(3), code{0x6a}, setLocal(1)), 300)
	case choice == 5 && depth > 0:
		return join(w.value(2), code{0x04, 0x40}, w.statements(depth-1), code{0x05}, w.statements(depth-1), end)
	case choice == 6 && depth > 0:
		counter := 3 + depth
		return join(i32(1+w.IntN(3)), setLocal(counter), code{0x03, 0x40}, w.statements(depth-1),
			getLocal(counter), i32(1), code{0x6b, 0x22}, number(counter), code{0x0d, 0}, end)
	case choice == 7 && depth > 0:
		return join(code{0x02, 0x40, 0x02, 0x40, 0x02, 0x40}, w.masked(3, 1), code{0x0e, 2, 0, 1, 2}, end, w.statements(depth-1), end, w.statements(depth-1), end)
	case choice == 8 && !w.safe && w.IntN(4) == 0:
		return join(w.masked(3, 1), code{0x45, 0x04, 0x40}, w.value(1), code{0x0f}, end)
	case choice > 10 && w.tainting:
		return w.taint()
	}
	return join(w.address(2), w.value(2), store)
}

func (w *writer) taint() code {
	helper := join(code{0xd2}, number(w.imports+w.IntN(max(w.callable, 1))))
	choices := []code{
		join(helper, w.masked(3, 1), tableGrow, drop),
		join(i32(0), helper, code{0x26, 0}),
		join(i32(0), helper, i32(1), code{0xfc, 17, 0}),
		join(w.value(1), code{0xfd, 17}, setGlobal(1)),
		{0xfc, 9, 0},
	}
	if !w.safe && w.callable > 0 {
		choices = append(choices,
			join(w.address(1), i32(0), i32(4), code{0xfc, 8, 0, 0}),
			join(w.masked(1, 1), memoryGrow, setLocal(2)),
			join(i32(0), helper, code{0x26, 0}, w.value(1), i32(0), code{0x11}, number(w.imports), code{0}, setLocal(2)))
	}
	return choices[w.IntN(len(choices))]
}
