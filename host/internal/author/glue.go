package author

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// The glue makes an Extism module of the engine and a bundle. It does as little as it can: each export
// enters JavaScript, and sdk/js/runtime calls whatever it needs through one host function.

// own are the functions of the engine and the glue that JavaScript may call. A v is a JavaScript value as it is.
var own = []rewrite.Function{
	{Name: "qjs_get_bytes", Signature: "vii:i"}, {Name: "qjs_new_string", Signature: "ii:v"}, {Name: "qjs_new_uint8_array", Signature: "ii:v"},
	{Name: "qjs_get_string_len", Signature: "vi:i"}, {Name: "qjs_free_cstring", Signature: "i:"}, {Name: "drain", Signature: ":i"},
	{Name: "load", Signature: "Iii:"}, {Name: "store", Signature: "Iii:"},
	{Name: "wasm_malloc", Signature: "i:i"}, {Name: "qjs_get_exception", Signature: ":v"}, {Name: "qjs_run_gc", Signature: ":"},
}

// The first arguments of the runtime's entry point.
const stepInput, stepOutput, stepDescribe, stepTool = 0, 1, 2, 3

// The data starts with two names, and the code follows.
const (
	doorName = "toolgate\x00"
	fileName = "plugin.js\x00"
)

func link(engine, code []byte, places map[int]string, tools []discover.Tool) ([]byte, error) {
	var glue rewrite.Glue
	natives := slices.Clone(own)
	// A module imports only what its code names, and so loads in any host that has that.
	for _, f := range sandbox.Offered() {
		name := f.From + "/" + f.Name
		if bytes.Contains(code, []byte(`"`+name+`"`)) {
			natives, glue.Imports = append(natives, rewrite.Function{Name: name, Signature: f.Signature}), append(glue.Imports, f)
		} else if strings.HasPrefix(f.Name, "load_") || strings.HasPrefix(f.Name, "store_") {
			glue.Imports = append(glue.Imports, f)
		}
	}
	linked := struct {
		Natives []string       `json:"natives"`
		Tools   []string       `json:"tools"`
		Places  map[int]string `json:"places"`
	}{Places: places}
	for _, f := range natives {
		linked.Natives = append(linked.Natives, f.Name)
	}
	for i, tool := range tools {
		linked.Tools = append(linked.Tools, tool.Name)
		glue.Functions = append(glue.Functions, exported(tool.Called(), ":i", enter(stepTool, fmt.Sprint("i32.const ", i))))
	}
	facts, err := json.Marshal(linked, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	glue.Data = fmt.Appendf(nil, "%s%s%s\nfunction toolgateLinked() { return %s; }\x00", doorName, fileName, code, facts)
	glue.Functions = slices.Concat(glue.Functions, helpers, []rewrite.Definition{initialize(len(glue.Data)), door(natives),
		exported("toolgate_input", "i:i", enter(stepInput, "local.get 0")),
		exported("toolgate_output", ":I", enter(stepOutput, "i32.const 0")+" i64.load 0"),
		exported("toolgate_describe", ":i", enter(stepDescribe, "i32.const 0")),
		// The runtime draws anew in each call, and this says so.
		exported("toolgate_reseed", ":", ""),
	})
	return rewrite.Link(engine, glue)
}

func define(from, name, signature, locals, code string) rewrite.Definition {
	return rewrite.Definition{From: from, Name: name, Signature: signature, Locals: locals, Code: code}
}

func exported(name, signature, code string) rewrite.Definition {
	return rewrite.Definition{Name: name, Signature: signature, Export: true, Code: code}
}

func enter(step int, value string) string {
	return fmt.Sprint("i32.const ", step, " ", value, " call enter")
}

// initialize runs the bundle with the door as a global. The runtime puts its entry point in that place.
func initialize(size int) rewrite.Definition {
	const stack, asModule, codeAt = 512 << 10, 1, len(doorName) + len(fileName)
	d := exported("_initialize", ":", fmt.Sprintf(`
		call _initialize  call qjs_init drop  i32.const %[1]d call qjs_set_max_stack_size
		i32.const %[2]d call wasm_malloc local.tee 0  i32.const 0 i32.const %[2]d memory.init
		call qjs_get_global local.get 0  local.get 0 i32.const %[3]d i32.const 0 call qjs_new_host_function  call qjs_set_prop_string drop
		local.get 0 i32.const %[4]d i32.add  i32.const %[5]d  local.get 0 i32.const %[6]d i32.add  i32.const %[7]d  call qjs_eval call check drop
		call qjs_get_global local.get 0 call qjs_get_prop_string global.set
		local.get 0 call wasm_free`,
		stack, size, len(doorName)-1, codeAt, size-codeAt-1, len(doorName), asModule))
	d.Locals = "i"
	return d
}

// door calls the native that its first argument picks, with the others. Local 4 is the list of them.
func door(natives []rewrite.Function) rewrite.Definition {
	takes := map[rune]string{'i': "call qjs_get_float64 i32.trunc_f64_u", 'I': "call qjs_get_float64 i64.trunc_f64_u"}
	gives := map[string]string{"": "call qjs_get_undefined", "i": "f64.convert_i32_u call qjs_new_number", "I": "f64.convert_i64_u call qjs_new_number"}
	code := fmt.Appendf(nil, "local.get 4 i32.load 0 %s local.set 0\n", takes['i'])
	for index, f := range natives {
		parameters, result, _ := strings.Cut(f.Signature, ":")
		code = fmt.Appendf(code, "local.get 0 i32.const %d i32.eq if\n", index)
		for i, kind := range parameters {
			code = fmt.Appendf(code, "local.get 4 i32.load %d %s\n", 4*(i+1), takes[kind])
		}
		code = fmt.Appendf(code, "call %s %s return end\n", f.Name, gives[result])
	}
	return define("env", "host_call", "iiiii:i", "", string(code)+"unreachable")
}

// copier returns a function of a handle, an address and a length, which moves words and then bytes.
func copier(name, word, octet string) rewrite.Definition {
	const loop = `block loop
		local.get 1 i32.const %[1]d i32.add local.get 2 i32.gt_u br_if 1
		%[2]s
		local.get 0 i32.const %[1]d i64.extend_i32_u i64.add local.set 0  local.get 1 i32.const %[1]d i32.add local.set 1  br 0
	end end `
	return define("", name, "Iii:", "", "local.get 1 local.get 2 i32.add local.set 2 "+fmt.Sprintf(loop, 8, word)+fmt.Sprintf(loop, 1, octet))
}

var helpers = []rewrite.Definition{
	// Local time is UTC, and nothing turns the other hooks on.
	define("env", "host_get_timezone_offset", "ii:i", "", "i32.const 0"),
	define("env", "host_interrupt", ":i", "", "unreachable"),
	define("env", "host_promise_rejection", "iii:", "", "unreachable"),
	define("env", "host_module_normalize", "ii:i", "", "unreachable"),
	define("env", "host_module_load", "ii:i", "", "unreachable"),

	copier("load", "local.get 1 local.get 0 call extism:host/env/load_u64 i64.store 0", "local.get 1 local.get 0 call extism:host/env/load_u8 i32.store8 0"),
	copier("store", "local.get 0 local.get 1 i64.load 0 call extism:host/env/store_u64", "local.get 0 local.get 1 i32.load8_u 0 call extism:host/env/store_u8"),

	// drain runs the jobs that wait. It returns 0, unless one of them failed.
	define("", "drain", ":i", "i", "loop call qjs_execute_pending_job local.tee 0 i32.const 1 i32.eq br_if 0 end local.get 0"),

	// check prints an exception that JavaScript could not catch, and traps.
	define("", "check", "i:i", "i", `
		local.get 0 call qjs_is_exception if
			i32.const 12 call wasm_malloc local.tee 1  call qjs_get_exception local.get 1 i32.const 4 i32.add call qjs_get_string_len  i32.store 0
			i32.const 2 local.get 1 i32.const 1 local.get 1 i32.const 8 i32.add call wasi_snapshot_preview1/fd_write unreachable
		end local.get 0`),

	// enter calls the runtime's entry point with two numbers, and returns one.
	define("", "enter", "ii:i", "ii", `
		i32.const 8 call wasm_malloc local.set 2
		local.get 2 local.get 0 f64.convert_i32_u call qjs_new_number local.tee 0 i32.store 0
		local.get 2 local.get 1 f64.convert_i32_u call qjs_new_number local.tee 1 i32.store 4
		global.get global.get i32.const 2 local.get 2 call qjs_call call check local.tee 3 call qjs_get_float64 i32.trunc_f64_u
		local.get 0 call qjs_free_value  local.get 1 call qjs_free_value  local.get 3 call qjs_free_value  local.get 2 call wasm_free`),
}
