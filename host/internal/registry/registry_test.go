package registry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

func tool(t *testing.T, input, settings string) *registry.Tool {
	t.Helper()
	report, manifest, operator := &config.Report{}, &config.Manifest{}, config.Tool{}
	config.Decode("plugin.yaml", []byte("name: p\ntools: [{name: t, input: "+input+"}]"), manifest, report)
	config.Decode("toolgate.yaml", []byte(settings), &operator, report)
	tools := registry.Load([]*config.Manifest{manifest}, map[string]config.Tool{"t": operator}, report)
	if report.Err() != nil || report.Warnings != nil {
		t.Fatal(report.Err(), report.Warnings)
	}
	return tools["t"]
}

// outcome is a value, or the error in its place.
func outcome(value any, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s", value)
}

func TestArguments(t *testing.T) {
	subject := tool(t, `{type: object, properties: {
		n: {type: number, maximum: 10}, whole: {type: integer}, mail: {type: string, format: email}, code: {type: string, pattern: '^a$'}, free: {},
		nested: {type: object, properties: {a: {type: string}}},
		open: {type: object, properties: {role: {type: string}}, additionalProperties: true},
		tags: {type: object, patternProperties: {'^x-': {type: string}}},
		either: {anyOf: [{type: object, properties: {a: {}}}, {type: object, properties: {b: {}}}]},
		tree: {$ref: '#/$defs/tree'}},
		$defs: {tree: {type: object, properties: {children: {type: array, items: {$ref: '#/$defs/tree'}}}}}}`, "")
	for input, want := range map[string]string{
		``:     `{}`,
		`null`: `{}`,
		`{ "whole": 9007199254740993, "n": -0.0, "free": {"z": [1E2, "\u00e9<"], "a": null} }`: `{"free":{"a":null,"z":[100,"é<"]},"n":0,"whole":9007199254740993}`,
		`{"whole": 1.50e1, "n": 1e-40}`:             `{"n":1e-40,"whole":15}`,
		`{"open": {"any": 1}, "tags": {"x-a": ""}}`: `{"open":{"any":1},"tags":{"x-a":""}}`,
		`{"either": {"b": 1}}`:                      `{"either":{"b":1}}`,

		`{"nested": {"b": "value"}}`:                         `argument "nested.b" is not declared`,
		`{"open": {"ROLE": "value"}}`:                        `argument "open.ROLE" is not declared; did you mean "role"?`,
		`{"tags": {"y": "value"}}`:                           `argument "tags.y" is not declared`,
		`{"either": {"c": "value"}}`:                         `argument "either.c" is not declared`,
		`{"tree": {"children": [{"children": [{"x": 1}]}]}}`: `argument "tree.children.0.children.0.x" is not declared`,
		`{"mail": "value"}`:                                  `argument "mail" must be a valid email`,
		`{"code": "value"}`:                                  `argument "code" must match ^a$`,
		`{"n": 11, "whole": 1.5}`:                            `argument "n" must be at most 10; argument "whole" must be of type integer`,
		`{"n": 1e9999999}`:                                   `"n" has over 100 digits or an exponent beyond 400`,
		`{"free": {"a": 1, "\u0061": 2}}`:                    `"free.a" is given twice`,
		`{"free": "\ud800"}`:                                 `not valid`,
		"{\"free\": \"\xff\"}":                               `not valid`,
		`{} {}`:                                              `more text follows`,
		`{"free": ` + strings.Repeat("[", 1e6):               `nested more than 64 deep`,
		`{"free": [` + strings.Repeat("0,", 3e5) + `0]}`:     `too many values`,
		strings.Repeat(" ", registry.MaxInputBytes) + "{}":   `the limit is 4194304`,
	} {
		arguments, err := subject.Arguments([]byte(input))
		if err == nil && string(arguments.Canonical) != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), `value"`)) {
			t.Errorf("%.80s\n got %+v, %v\nwant %s", input, arguments, err, want)
		}
	}
}

func TestValidationIsBounded(t *testing.T) {
	nest := func(open, inner, closing string, depth int) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(closing, depth)
	}
	const filter = `{type: object, properties: {f: {$ref: '#/$defs/f'}}, $defs: {f: {oneOf: [{type: string},
		{type: object, properties: {op: {const: and}, args: {type: array, items: {$ref: '#/$defs/f'}}}},
		{type: object, properties: {op: {const: or}, args: {type: array, items: {$ref: '#/$defs/f'}}}}]}}}`
	const tuple = `{type: object, properties: {e: {$ref: '#/$defs/e'}}, $defs: {e: {anyOf: [{type: number},
		{type: array, items: false, prefixItems: [{type: string}, {$ref: '#/$defs/e'}, {$ref: '#/$defs/e'}]}]}}}`
	const unique = `{type: object, properties: {a: {type: array, items: {}, uniqueItems: true}}}`
	const numbers = `{type: object, properties: {a: {type: array, items: {anyOf: [{type: integer}, {type: "null"}]}}}}`
	for _, c := range []struct{ schema, input, want string }{
		{`{type: object, properties: {a: {$ref: '#'}}, patternProperties: {'^a': {$ref: '#'}}}`, nest(`{"a":`, "{}", "}", 60), "too long"},
		{`{type: object, properties: {a: {$ref: '#'}}, if: {properties: {a: {$ref: '#'}}}, then: {}}`, nest(`{"a":`, "{}", "}", 60), "too long"},
		{filter, `{"f":` + nest(`{"op":"or","args":[`, `"x"`, "]}", 30) + "}", "<nil>"},
		{filter, `{"f":` + nest(`{"op":"or","args":[`, `7`, "]}", 30) + "}", "oneOf"},
		{filter, `{"f":{"op":"not","args":[]}}`, "oneOf"},
		{filter, `{"f":{"args":[]}}`, "oneOf"},
		{filter, `{"f":` + nest(`{"args":[`, `"x"`, "]}", 30) + "}", "too long"},
		{tuple, `{"e":` + nest(`["+",1,`, "2", "]", 40) + "}", "<nil>"},
		{numbers, `{"a":[` + strings.Repeat("1,", 240_000) + `1]}`, "<nil>"},
		{unique, `{"a":[[1,[2]],[[1],2],"1",1]}`, "<nil>"},
		{unique, `{"a":[{"b":1,"c":2},{"c":2.0,"b":1}]}`, "no item twice"},
	} {
		if _, err := tool(t, c.schema, "").Arguments([]byte(c.input)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.60s with %.60s: got %v", c.schema, c.input, err)
		}
	}
}

// The reference is the library on the schema as it was written.
func TestHardeningKeepsASchemasMeaning(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	branch := func() string {
		return pick(`{"$ref":"#/$defs/a"}`, `{"properties":{"tag":{"const":"b"},"n":{"type":"integer"}}}`, `{"type":"array","items":{},"uniqueItems":true}`,
			`{"properties":{"tag":{"enum":["a",1]}},"required":["tag"]}`, `{"properties":{"n":{"const":1}},"additionalProperties":true}`)
	}
	valid := 0
	for range 200 {
		text := fmt.Sprintf(`{"$defs":{"a":{"properties":{"tag":{"const":"a"},"next":{"$ref":"#"}}}},%q:[%s,%s]%s}`,
			pick("oneOf", "anyOf"), branch(), branch(), pick("", `,"unevaluatedProperties":false`, `,"unevaluatedItems":false`))
		document, _ := jsonschema.UnmarshalJSON(strings.NewReader(text))
		compiler := jsonschema.NewCompiler()
		_ = compiler.AddResource("test:///schema", document)
		reference, subject := compiler.MustCompile("test:///schema"), tool(t, "{type: object}, output: "+text, "")
		for range 30 {
			output := pick(`[1,1.0]`, `[1,"1"]`, "{"+pick(`"tag":"a"`, `"tag":"b"`, `"tag":1`, `"x":0`)+pick("", `,"n":1`, `,"n":"x"`, `,"next":{"tag":"a"}`, `,"next":{"y":1}`)+"}")
			value, _ := jsonschema.UnmarshalJSON(strings.NewReader(output))
			_, _, err := subject.Result([]byte(output))
			if want := reference.Validate(value); (err == nil) != (want == nil) {
				t.Fatalf("%s with %s: got %v, want %v", text, output, err, want)
			} else if err == nil {
				valid++
			}
		}
	}
	if valid < 500 || valid > 5500 {
		t.Errorf("%d of 6000 values were valid, which proves little", valid)
	}
}

func TestResources(t *testing.T) {
	const schema = `{type: object, properties: {a: {}, b: {}}}`
	for _, c := range []struct{ resource, input, want string }{
		{`id: '{a}/{b}', as: lowercase`, `{"a":"Org","b":"Repo/x"}`, `[T::"org/repo/x"]`},
		{`id: '{a}/{b}'`, `{"a":"org/repo","b":"x"}`, `is ambiguous`},
		{`id: '{a}/{b}'`, `{"a":"org"}`, `must be given whole`},
		{`id: ['{a}', '{b}']`, `{"a":[7,"x",7]}`, `[T::"7" T::"x"]`},
		{`id: '{a}'`, `{"a":{"b":1}}`, `text or a number`},
		{`id: '{a}'`, `{"a":""}`, `1 to 2048 bytes`},
		{`id: '{a}'`, `{"a":[` + strings.Repeat("1,", 300) + `1]}`, `more than 256`},
		{`id: fixed`, `{}`, `[T::"fixed"]`},
		{`id: '{a}', as: email_domain`, `{"a":"A+b@Corp.Example."}`, `[T::"corp.example"]`},
		{`id: '{a}', as: email_domain`, `{"a":"a@bücher.example"}`, `[T::"xn--bcher-kva.example"]`},
		{`id: '{a}', as: email_domain`, `{"a":"a@ｃorp.example"}`, `valid host name`},
		{`id: '{a}', as: email_domain`, `{"a":"a@\u212aorp.example"}`, `valid host name`},
		{`id: '{a}', as: email_domain`, `{"a":"Name <a@corp.example>"}`, `one plain e-mail address`},
		{`id: '{a}', as: email_domain`, `{"a":"a@corp.example (b@x.example)"}`, `one plain e-mail address`},
		{`id: '{a}', as: email_domain`, `{"a":"a@corp.example.."}`, `one plain e-mail address`},
		{`id: '{a}', as: url_host`, `{"a":"https://API.Example.com.:8443/x"}`, `[T::"api.example.com"]`},
		{`id: '{a}', as: url_host`, `{"a":"https://good.example@evil.example/"}`, `no user name`},
		{`id: '{a}', as: url_host`, `{"a":"http://0x7f.1/"}`, `valid host name`},
		{`id: '{a}', as: url_host`, `{"a":"http://2130706433/"}`, `valid host name`},
		{`id: '{a}', as: path`, `{"a":"/reports/../hr/"}`, `[T::"/hr"]`},
		{`id: '{a}', as: path`, `{"a":"hr//x"}`, `[T::"/hr/x"]`},
		{`id: '{a}', as: path`, `{"a":"x/../../hr"}`, `does not lead upward`},
		{`id: '{a}', as: path`, `{"a":"/reports\\..\\hr"}`, `no backslash`},
	} {
		subject := tool(t, schema, "resource: {type: T, "+c.resource+"}")
		arguments, err := subject.Arguments([]byte(c.input))
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(subject.Resources(arguments)); !strings.Contains(got, c.want) {
			t.Errorf("%s with %.60s: got %s, want %s", c.resource, c.input, got, c.want)
		}
	}
}

func TestRedaction(t *testing.T) {
	subject := tool(t, `{type: object, properties: {long: {}, cards: {type: array, items: {$ref: '#/$defs/card'}}},
		$defs: {card: {type: object, properties: {name: {}, pin: {allOf: [{writeOnly: true}]}}}}}`, "")
	arguments, err := subject.Arguments([]byte(`{"long":["123456"],"cards":[{"name":"a","pin":1234}]}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"cards":[{"name":"a","pin":{"digest":"4"}}],"long":[{"digest":"8"}]}`
	if got := arguments.Redacted(5, func(b []byte) string { return fmt.Sprint(len(b)) }); string(got) != want || !subject.HasWriteOnly {
		t.Errorf("got %s", got)
	}
}

func TestResult(t *testing.T) {
	subject := tool(t, `{type: object}`, "")
	for output, want := range map[string]string{
		`{"a": 1e999}`: `{"a": 1e999}`, `plain`: `"plain"`, ``: `""`, `1 2`: `"1 2"`, `{"a":1,"a":2}`: `"{\"a\":1,\"a\":2}"`,
		"\xff": "the tool's output is neither JSON nor UTF-8 text",
	} {
		result, _, err := subject.Result([]byte(output))
		if got := outcome(result, err); got != want {
			t.Errorf("%q: got %s", output, got)
		}
	}
}

// The canonical form is a fixed point, and has the value that encoding/json reads in the original.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"b":[1.10,-0,1e2,"\n"],"a":{"c":null,"d":true}}`, `12345.678e-9`, `-0.00100E+45`, `1e400`, `0.01e-399`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		value, err := registry.Parse(text)
		if err != nil {
			return
		}
		canonical := registry.Canonical(value)
		if again, err := registry.Parse(canonical); err != nil || !bytes.Equal(registry.Canonical(again), canonical) {
			t.Fatalf("%s does not read back: %v", canonical, err)
		}
		if was, is := exactly(t, text), exactly(t, canonical); was != is {
			t.Errorf("%s became %s", was, is)
		}
	})
}

func exactly(t *testing.T, text []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	var exact func(any) any
	exact = func(value any) any {
		switch value := value.(type) {
		case json.Number:
			rational, _ := new(big.Rat).SetString(string(value))
			return rational.String()
		case []any:
			for i := range value {
				value[i] = exact(value[i])
			}
		case map[string]any:
			for key := range value {
				value[key] = exact(value[key])
			}
		}
		return value
	}
	return fmt.Sprintf("%#v", exact(value))
}

// Mending a schema twice changes no more than once.
func FuzzMend(f *testing.F) {
	f.Add(`{"required":["a"],"properties":{"b":{"type":["array"],"pattern":"(?=x)"},"c":{"type":"object","enum":null}}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		if once := registry.Mend([]byte(schema)); string(registry.Mend(once)) != string(once) {
			t.Errorf("%s became %s, and then %s", schema, once, registry.Mend(once))
		}
	})
}

func TestMendMergesAlternativesAtTheTop(t *testing.T) {
	for schema, want := range map[string]string{
		`{"anyOf":[{"additionalProperties":{"type":"string"}}]}`:                                                   `{"additionalProperties":true,"properties":{},"type":"object"}`,
		`{"allOf":[{"oneOf":[{"properties":{"a":{}},"required":["a"]}]}]}`:                                         `{"properties":{"a":{}},"type":"object"}`,
		`{"allOf":[{"properties":{"a":{"type":"string"}},"required":["a"]},{"properties":{"a":{"maxLength":3}}}]}`: `{"properties":{"a":{"allOf":[{"type":"string"},{"maxLength":3}]}},"required":["a"],"type":"object"}`,
	} {
		if got := registry.Mend([]byte(schema)); string(got) != want {
			t.Errorf("%s became %s", schema, got)
		}
	}
}
