package rewrite

import (
	"slices"
	"strconv"
	"strings"
)

// Glue is what Link adds to a module: imports, functions, one passive data segment and one i32 global.
type Glue struct {
	Imports   []Function
	Functions []Definition
	Data      []byte
}

// A Definition is a function. One whose From and Name are those of an import of the module takes its place.
type Definition struct {
	Function
	Export bool
	// Locals has a letter for each, as a Signature has.
	Locals string
	// Code is flat WebAssembly text, of the instructions below. A call names one of the
	// glue's functions, an export of the module, or an import of the glue as FROM/NAME.
	Code string
}

// Link returns a trusted module with glue added, and none but the glue's functions exported.
func Link(wasm []byte, glue Glue) (linked []byte, err error) {
	defer explain(&err)
	defined := func(f Function) int {
		return slices.IndexFunc(glue.Functions, func(d Definition) bool { return d.Function == f })
	}
	m := &module{glue: &glue, keeps: func(f Function) bool { return defined(f) < 0 }}
	m.read(wasm)

	var definitions []Definition
	for _, replaced := range m.replaced {
		definitions = append(definitions, glue.Functions[defined(replaced.Function)])
	}
	definitions = append(definitions, slices.DeleteFunc(slices.Clone(glue.Functions), func(d Definition) bool { return d.From != "" })...)

	a := assembler{functions: map[string]uint32{}, global: m.sections[sectionGlobal].add(), data: m.sections[sectionData].add()}
	m.sections[sectionGlobal].put(typeI32, 1, opI32Const, 0, opEnd)
	m.sections[sectionData].put(1)
	m.sections[sectionData].sized(glue.Data)
	m.sections[sectionDataCount].length = a.data + 1
	for i, f := range glue.Imports {
		a.functions[f.From+"/"+f.Name] = m.kept + uint32(i)
		m.addImport(f.From, f.Name, m.addType(f.Signature))
	}
	for i, d := range definitions {
		if d.Export {
			m.export(d.Name, kindFunction, m.appended(i))
		} else {
			a.functions[d.Name] = m.appended(i)
		}
	}
	for _, e := range m.exports {
		a.functions[e.Name] = e.index
	}
	for _, d := range definitions {
		m.define(m.addType(d.Signature), a.assemble(d))
	}
	return m.write(len(wasm) + len(glue.Data)), nil
}

// instructions has the bytes of each, up to an index or an offset, which the text gives.
var instructions = map[string][]byte{
	"unreachable": {opUnreachable}, "block": {opBlock, typeEmpty}, "loop": {opLoop, typeEmpty}, "if": {opIf, typeEmpty}, "end": {opEnd},
	"br": {opBr}, "br_if": {opBrIf}, "return": {opReturn}, "drop": {opDrop},
	"local.get": {opLocalGet}, "local.set": {opLocalGet + 1}, "local.tee": {opLocalTee},
	"i32.load": {0x28, 0}, "i64.load": {0x29, 0}, "i32.load8_u": {0x2d, 0}, "i32.store": {0x36, 0}, "i64.store": {0x37, 0}, "i32.store8": {0x3a, 0},
	"i32.eq": {0x46}, "i32.gt_u": {0x4b}, "i32.add": {opI32Add}, "i64.add": {0x7c},
	"i32.trunc_f64_u": {0xab}, "i64.extend_i32_u": {0xad}, "i64.trunc_f64_u": {0xb1}, "f64.convert_i32_u": {0xb8}, "f64.convert_i64_u": {0xba},
}

// An assembler knows the indexes that glue can refer to.
type assembler struct {
	functions    map[string]uint32
	global, data uint32
}

func (a assembler) assemble(d Definition) []byte {
	var w writer
	w.u32(uint32(len(d.Locals)))
	for _, letter := range d.Locals {
		w.put(1, typeOfLetter(letter))
	}
	before := ""
	for word := range strings.FieldsSeq(d.Code) {
		number, notNumber := strconv.ParseUint(word, 10, 32)
		function, isFunction := a.functions[word]
		switch {
		case before == "call" && isFunction:
			w.op(opCall, function)
		case before == "i32.const" && notNumber == nil:
			w.constant(uint32(number))
		case notNumber == nil:
			w.u32(uint32(number))
		case word == "call" || word == "i32.const":
		case word == "global.get":
			w.op(opGlobalGet, a.global)
		case word == "global.set":
			w.op(opGlobalSet, a.global)
		case word == "memory.init":
			w.put(opBulk)
			w.op(8, a.data)
			w.put(0)
		case instructions[word] != nil:
			w.put(instructions[word]...)
		default:
			fail("%s has %q, which is neither an instruction nor a function", d.Name, word)
		}
		before = word
	}
	return append(w.out, opEnd)
}
