package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// A hostFunction is one import. Its signature is the parameters, a colon and
// the results, with i for an i32 and I for an i64.
type hostFunction struct {
	name, signature string
	run             func(in *instance, stack []uint64)
}

func hostModules() map[string][]hostFunction {
	return map[string][]hostFunction{
		rewrite.MeterModule:      {{rewrite.MeterFunction, ":i", (*instance).refuel}, {rewrite.AbsentFunction, "i:", (*instance).callAbsent}},
		"extism:host/env":        extismFunctions,
		"extism:host/user":       hyperFunctions,
		"toolgate:host/v1":       toolgateFunctions,
		"wasi_snapshot_preview1": wasiFunctions,
	}
}

// Offered lists the functions that a module can import.
func Offered() (offered []rewrite.Function) {
	modules := hostModules()
	for _, from := range slices.Sorted(maps.Keys(modules)) {
		for _, f := range modules[from] {
			offered = append(offered, rewrite.Function{From: from, Name: f.name, Signature: f.signature})
		}
	}
	return offered
}

// offers returns a test of whether the host has a function, with just that signature.
func offers() func(rewrite.Function) bool {
	offered := Offered()
	return func(wanted rewrite.Function) bool { return slices.Contains(offered, wanted) }
}

// Outline returns a module's exported functions, and names the imports that it would call in vain. It runs and compiles nothing.
func Outline(module []byte) (exports []rewrite.Function, absent []string, err error) {
	exports, lacking, err := rewrite.Outline(module, offers())
	const mostNamed = 20
	for _, f := range lacking[:min(len(lacking), mostNamed)] {
		absent = append(absent, nameAbsent(f))
	}
	return exports, absent, err
}

func nameAbsent(f rewrite.Function) string {
	name := excerpt(fmt.Appendf(nil, "%.100s of %.100s", f.Name, f.From))
	if slices.ContainsFunc(Offered(), func(offered rewrite.Function) bool { return offered.From == f.From && offered.Name == f.Name }) {
		return name + ", which this host offers only with other parameters or results"
	}
	return name + ", which this host does not offer"
}

func (in *instance) callAbsent(s []uint64) {
	in.stop(errorf(Trapped, "the plugin called %s", nameAbsent(in.program.absent[uint32(s[0])])))
}

func offerImports(ctx context.Context, runtime wazero.Runtime) error {
	for name, functions := range hostModules() {
		builder := runtime.NewHostModuleBuilder(name)
		for _, f := range functions {
			parameters, results, _ := strings.Cut(f.signature, ":")
			builder.NewFunctionBuilder().WithGoFunction(f, valueTypes(parameters), valueTypes(results)).Export(f.name)
		}
		if _, err := builder.Instantiate(ctx); err != nil {
			return fmt.Errorf("offer %s: %w", name, err)
		}
	}
	return nil
}

// Call checks the deadline first, because the meter does not see the time that
// imports take, and the stack, which stays as large for as long as they do.
func (f hostFunction) Call(ctx context.Context, stack []uint64) {
	in, _ := ctx.Value(instanceKey{}).(*instance)
	in.stopIfDue()
	if len(*in.stack) > in.stackSize {
		in.stackGrew()
	}
	f.run(in, stack)
}

func valueTypes(letters string) []api.ValueType {
	types := make([]api.ValueType, len(letters))
	for i, letter := range letters {
		types[i] = api.ValueTypeI32
		if letter == 'I' {
			types[i] = api.ValueTypeI64
		}
	}
	return types
}

// must traps the guest on an error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
