// Package sdk is for writing Toolgate plugins in Go. Register each tool in an
// init function, and build the plugin with "toolgate build".
//
// A plugin starts once, and every call begins from a copy of that moment.
// Nothing that a call changes is there for the next one, and whatever init
// computes, random values too, is the same in all of them.
package sdk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
)

// Effect says what a tool does to the world. The host holds a tool to it.
type Effect string

// The effects. A Read tool gets only GET and HEAD, and read-only files, queries and state.
const (
	Read        Effect = "read"
	Write       Effect = "write"
	Destructive Effect = "destructive"
)

// Spec describes a tool to models and to policy.
type Spec struct {
	// Name is a letter and up to 63 more letters, digits, _ or -.
	Name        string
	Description string
	// Effect is Write unless set.
	Effect Effect
}

type tool struct {
	Spec
	input, output reflect.Type
	run           func(input []byte) ([]byte, error)
}

var tools []tool

// Tool registers a tool. In is a struct, whose fields and tags give the input
// schema. If Out is a struct, it gives the output schema; a string is plain text,
// and a Result holds images, audio or resources.
//
// A field is required unless it is a pointer or its json tag has omitempty or
// omitzero. These tags add to its schema: description, format, pattern, enum
// (comma-separated), minimum, maximum, minLength, maxLength, minItems, maxItems
// and writeOnly, which keeps the value out of the ledger.
func Tool[In, Out any](spec Spec, handler func(context.Context, In) (Out, error)) {
	if spec.Effect == "" {
		spec.Effect = Write
	}
	tools = append(tools, tool{spec, reflect.TypeFor[In](), reflect.TypeFor[Out](), func(input []byte) ([]byte, error) {
		var in In
		if err := decode(input, &in); err != nil {
			return nil, Errorf(Invalid, "read the arguments: %w", err)
		}
		out, err := handler(context.Background(), in)
		if err != nil {
			return nil, err
		}
		return encode(&out)
	}})
}

// call runs a tool, and reports a panic as an error.
func call(name string, input []byte) (output []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v%s", cause, placeOfPanic())
			// The whole stack is for the operator's log.
			stack := make([]byte, 4<<10)
			_, _ = os.Stderr.Write(stack[:runtime.Stack(stack, false)])
		}
	}()
	for _, t := range tools {
		if t.Name == name {
			return t.run(input)
		}
	}
	return nil, fmt.Errorf("the plugin has no tool %s", name)
}

// placeOfPanic names the innermost frame that is not the runtime's.
func placeOfPanic() string {
	const ownFrames = 2
	for depth := ownFrames; ; depth++ {
		counter, file, line, ok := runtime.Caller(depth)
		if !ok {
			return ""
		} else if !strings.Contains(runtime.FuncForPC(counter).Name(), "runtime") {
			return fmt.Sprintf(" (%s:%d)", file[strings.LastIndexByte(file, '/')+1:], line)
		}
	}
}

func decode(input []byte, into any) error { return json.Unmarshal(input, into) }

func encode(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Config returns a value from the plugin's config in toolgate.yaml, or "".
func Config(key string) string { return config(key) }
