package sandbox

import (
	"reflect"
	"slices"

	"github.com/tetratelabs/wazero/api"
)

const maxKeptStack = 256 << 10

// An export is a function of the guest, with the native stack that it runs on, which only grows.
type export struct {
	api.Function
	stack *[]byte
}

// export looks a function up once, since each look-up allocates a stack for it.
func (in *instance) export(name string) *export {
	found, ok := in.exports[name]
	if ok {
		return found
	}
	// The engine would take a number given for a reference as a host address.
	function := in.module.ExportedFunction(name)
	if function != nil && !slices.ContainsFunc(function.Definition().ParamTypes(), func(t api.ValueType) bool { return t != api.ValueTypeI32 }) {
		found = &export{function, stackOf(function)}
	}
	in.exports[name] = found
	return found
}

// stackOf reaches into wazero, which has no setting or accessor for the stack.
// A test holds this to the pinned release. Its interpreter has a limit of its own.
func stackOf(function api.Function) *[]byte {
	if stack := reflect.ValueOf(function).Elem().FieldByName("stack"); stack.IsValid() && stack.Type() == reflect.TypeFor[[]byte]() {
		return (*[]byte)(stack.Addr().UnsafePointer())
	}
	return new([]byte)
}

// invoke calls an export, if it exists, with one argument and then zeros. It
// returns the first result, or 0.
func (in *instance) invoke(name string, argument uint64) (uint64, error) {
	function := in.export(name)
	if function == nil {
		return 0, nil
	}
	values := [2]uint64{argument}
	in.stack = function.stack
	if err := function.CallWithStack(in.self, values[:]); err != nil {
		in.crashed = true
		return 0, err
	}
	if len(*function.stack) > maxKeptStack {
		delete(in.exports, name)
	}
	return values[0], nil
}
