package rewrite

import "strings"

// linkage renumbers functions. In the result they come in this order: the imports that
// are kept, those that are added, the guest's own, stand-ins for its other imports, and the rest.
type linkage struct {
	keeps func(Function) bool
	// glue is set by Link, which adds it in place of the meter.
	glue *Glue

	imports  []imported
	replaced []imported
	kept     uint32
}

type imported struct {
	Function
	typeIndex uint32
	// at is its place among those that are kept, or among those that are replaced.
	at   uint32
	kept bool
}

type exported struct {
	Function
	index uint32
}

func (m *module) addedImports() uint32 {
	if m.glue != nil {
		return uint32(len(m.glue.Imports))
	}
	return 1 + uint32(min(len(m.replaced), 1))
}

// appended is the index of the n-th function after the guest's own.
func (m *module) appended(n int) uint32 {
	return m.kept + m.addedImports() + m.functions - uint32(len(m.imports)) + uint32(n)
}

// function reads a function index, and returns what it becomes.
func (m *module) function(r *reader) uint32 { return m.moved(r.index("function", m.functions)) }

func (m *module) moved(i uint32) uint32 {
	switch {
	case int(i) >= len(m.imports):
		return i - uint32(len(m.imports)) + m.kept + m.addedImports()
	case m.imports[i].kept:
		return m.imports[i].at
	}
	return m.appended(int(m.imports[i].at))
}

func (m *module) imported(r *reader, _ *writer) {
	from, name := string(r.sized()), string(r.sized())
	if r.byte() != kindFunction || from == MeterModule {
		fail("it imports %q from %q, which the host does not offer", name, from)
	}
	index := m.declare(r)
	entry := imported{Function: Function{from, name, m.signatures[index]}, typeIndex: index, at: m.kept}
	if entry.kept = m.keeps(entry.Function); entry.kept {
		m.kept++
		m.addImport(from, name, index)
	} else {
		entry.at = uint32(len(m.replaced))
		m.replaced = append(m.replaced, entry)
	}
	m.imports = append(m.imports, entry)
}

// declare reads the type of the next function.
func (m *module) declare(r *reader) uint32 {
	index := r.index("type", m.types)
	m.typeOf = append(m.typeOf, index)
	m.functions++
	return index
}

func (m *module) addImport(from, name string, typeIndex uint32) {
	imports := &m.sections[sectionImport]
	imports.add()
	imports.sized([]byte(from))
	imports.sized([]byte(name))
	imports.op(kindFunction, typeIndex)
}

// letters has one for each number type, from typeI32 down.
const letters = "iIfF"

func lettersOf(types []byte) string {
	return strings.Map(func(t rune) rune {
		if t < typeF64 {
			return '?'
		}
		return rune(letters[typeI32-t])
	}, string(types))
}

func typeOfLetter(letter rune) byte { return byte(typeI32 - strings.IndexRune(letters, letter)) }

func (m *module) addType(signature string) uint32 {
	types := &m.sections[sectionType]
	types.put(typeFunction)
	for list := range strings.SplitSeq(signature, ":") {
		types.u32(uint32(len(list)))
		for _, letter := range list {
			types.put(typeOfLetter(letter))
		}
	}
	return types.add()
}

// define appends a function.
func (m *module) define(typeIndex uint32, body []byte) {
	m.sections[sectionFunction].add()
	m.sections[sectionFunction].u32(typeIndex)
	m.sections[sectionCode].add()
	m.sections[sectionCode].sized(body)
}
