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

// Rewrite returns a module as this host runs it, with what it exports and lacks. It runs and compiles nothing.
func Rewrite(module []byte) (rewrite.Result, error) {
	offered := Offered()
	return rewrite.Module(module, func(wanted rewrite.Function) bool { return slices.Contains(offered, wanted) })
}

func (in *instance) callAbsent(s []uint64) {
	f := in.program.absent[uint32(s[0])]
	in.stop(errorf(Trapped, "the plugin called %s, which this host does not offer", excerpt(fmt.Appendf(nil, "%s of %s", f.Name, f.From))))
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
