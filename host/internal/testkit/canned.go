package testkit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// Canned returns a small Extism module whose exports give fixed answers. In one, INPUT stands for the input. The answer
// KEYRING calls an import that the host lacks. Like hyper-mcp's plugins, it starts with 257 pages, and has a _start that must not run.
func Canned(t testing.TB, answers map[string]string) []byte {
	t.Helper()
	const env = "extism:host/env"
	function := func(name, signature string) rewrite.Function {
		return rewrite.Function{Name: name, Signature: signature}
	}
	glue := rewrite.Glue{
		Imports: []rewrite.Function{
			{From: env, Name: "alloc", Signature: "I:I"}, {From: env, Name: "store_u8", Signature: "Ii:"}, {From: env, Name: "output_set", Signature: "II:"},
			{From: env, Name: "input_length", Signature: ":I"}, {From: env, Name: "input_load_u8", Signature: "I:i"},
			{From: "extism:host/user", Name: "get_keyring_secret", Signature: "I:I"},
		},
		Functions: []rewrite.Definition{
			{Function: function("_start", ":"), Export: true, Code: "unreachable"},
			// put takes an address and a byte, and returns the next address.
			{Function: function("put", "Ii:I"), Code: "local.get 0 local.get 1 call " + env + "/store_u8  local.get 0 i32.const 1 i64.extend_i32_u i64.add"},
			{Function: function("echo", "I:I"), Locals: "i", Code: `block loop
				local.get 1 call ` + env + `/input_length f64.convert_i64_u i32.trunc_f64_u i32.eq br_if 1
				local.get 0 local.get 1 i64.extend_i32_u call ` + env + `/input_load_u8 call put local.set 0
				local.get 1 i32.const 1 i32.add local.set 1 br 0
			end end local.get 0`},
		},
	}
	for _, export := range slices.Sorted(maps.Keys(answers)) {
		before, after, echoes := strings.Cut(answers[export], "INPUT")
		code := fmt.Sprintf("i32.const %d i64.extend_i32_u ", len(before+after))
		if echoes {
			code += "call " + env + "/input_length i64.add "
		}
		code += "local.tee 1 call " + env + "/alloc local.tee 0 " + puts(before) + map[bool]string{true: "call echo "}[echoes] + puts(after)
		if answers[export] == "KEYRING" {
			code += "call extism:host/user/get_keyring_secret "
		}
		code += "drop local.get 0 local.get 1 call " + env + "/output_set i32.const 0"
		glue.Functions = append(glue.Functions, rewrite.Definition{Function: function(export, ":i"), Export: true, Locals: "II", Code: code})
	}
	module, err := rewrite.Link([]byte("\x00asm\x01\x00\x00\x00\x05\x04\x01\x00\x81\x02"), glue)
	Must(t, err)
	return module
}

func puts(text string) string {
	var code strings.Builder
	for _, b := range []byte(text) {
		fmt.Fprintf(&code, "i32.const %d call put ", b)
	}
	return code.String()
}
