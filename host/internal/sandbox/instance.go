package sandbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// The optional exports by which a guest makes itself faster. They are exports,
// not imports, so that such a guest still loads in any Extism host.
const (
	// exportWarm runs once, before the snapshot.
	exportWarm = "toolgate_warm"
	// exportReseed runs before each call, to replace the snapshot's random state.
	exportReseed = "toolgate_reseed"
	// exportInput takes a length, and returns the address at which to write the input.
	exportInput = "toolgate_input"
	// exportOutput returns the output's address in its high half and length in its low half.
	exportOutput = "toolgate_output"
)

// An instance is one instantiated module. One goroutine uses it at a time.
type instance struct {
	program *program
	// self is the context of every call into the guest. It leads host functions back here.
	self    context.Context
	module  api.Module
	memory  memory
	exports map[string]api.Function

	globals    []api.MutableGlobal
	tainted    api.Global
	references api.Global

	drewRandom bool
	crashed    bool
	rewinding  bool
	parkedAt   time.Time

	visit
}

type instanceKey struct{}

// newInstance returns an instance that is ready for a call: laid out from the
// snapshot if there is one, and otherwise started by its own code.
func (p *program) newInstance() (*instance, error) {
	in := &instance{program: p, memory: &heapMemory{}, exports: map[string]api.Function{}}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	if err := in.instantiate(); err != nil {
		return nil, p.unusable(err)
	}
	if p.snapshot != nil {
		if !p.snapshot.restore(in) {
			in.close()
			return nil, p.unusable(errors.New("its snapshot could not be restored"))
		}
		return in, nil
	}
	if err := in.start(); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *instance) instantiate() (err error) {
	p := in.program
	if p.snapshot != nil {
		if in.memory, err = p.snapshot.image.newMemory(p.Limits.Memory); err != nil {
			return err
		}
	}
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return (*allocation)(in) })
	in.module, err = p.sandbox.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.self, allocator),
		p.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		in.memory.free()
		return err
	}
	in.tainted = in.module.ExportedGlobal(rewrite.Tainted)
	in.references = in.module.ExportedGlobal(rewrite.References)
	for {
		global, ok := in.module.ExportedGlobal(rewrite.Global(len(in.globals))).(api.MutableGlobal)
		if !ok {
			return nil
		}
		in.globals = append(in.globals, global)
	}
}

func (in *instance) close() { _ = in.module.Close(in.self) }

// start runs the module's own initialisation, with no authority. _start is a
// command's main function, and is never run.
func (in *instance) start() error {
	// A timeout that suits a quick tool may be too short for its runtime to start.
	defer in.begin(in.program.sandbox.lifetime, max(in.program.Limits.Timeout, time.Second), Inert{})()
	initialize := "_initialize"
	if in.export(initialize) == nil && in.export("hs_init") == nil {
		initialize = "__wasm_call_ctors"
	}
	for _, name := range []string{rewrite.Start, initialize, "hs_init", exportWarm} {
		if _, err := in.invoke(name, 0); err != nil {
			kind, cause := Unusable, in.explain(err)
			if failure, ok := errors.AsType[*Error](cause); ok && failure.Kind != Trapped {
				kind = failure.Kind
			}
			return errorf(kind, "plugin %s did not start: %v", in.program.Name, cause)
		}
	}
	return nil
}

// restorable reports whether a snapshot of this started instance would make
// later calls indistinguishable from calls on new instances.
func (in *instance) restorable() bool {
	replaysRandomness := in.drewRandom && in.export(exportReseed) == nil && !in.program.Snapshot
	return !replaysRandomness && in.tainted.Get() == 0
}

func (in *instance) call(ctx context.Context, job Job, effects Effects) ([]byte, error) {
	if in.export(job.Export) == nil {
		return nil, in.program.unusable(fmt.Errorf("its module does not export %q", job.Export))
	}
	defer in.begin(ctx, in.program.Limits.Timeout, effects)()
	output, status, err := in.exchange(job)
	if exit, ok := errors.AsType[exitStatus](err); ok && !in.direct() {
		output, err = in.kernel.output()
		status = uint32(exit)
	}
	switch message := in.kernel.block(in.kernel.errorHandle); {
	case err != nil:
		return nil, in.explain(err)
	case in.starved && (status != 0 || len(message) > 0):
		return nil, in.program.overMemory()
	case len(message) > 0:
		return nil, errorf(Failed, "%s", excerpt(message))
	case status != 0 && in.crashed:
		return nil, in.explain(exitStatus(status))
	case status != 0:
		return nil, errorf(Failed, "the tool failed with status %d", int32(status))
	case len(output) > in.program.Limits.Output:
		return nil, errorf(OverLimit, "the output is %d bytes; the limit is %d (limits.output)", len(output), in.program.Limits.Output)
	}
	return append([]byte{}, output...), nil
}

// direct reports whether input and output go through the guest's own memory.
// Such a guest has no output until it returns, so for it any exit is a crash.
func (in *instance) direct() bool {
	return in.export(exportInput) != nil && in.export(exportOutput) != nil
}

// exchange hands the guest its input and runs the export. The output is the guest's own memory.
func (in *instance) exchange(job Job) (output []byte, status uint32, err error) {
	if _, err := in.invoke(exportReseed, 0); err != nil {
		return nil, 0, err
	}
	if in.direct() {
		err = in.writeInput(job.Input)
	} else {
		err = in.kernel.setInput(job.Input, in.room())
	}
	if err != nil {
		return nil, 0, err
	}
	result, err := in.invoke(job.Export, 0)
	switch {
	case err != nil:
	case in.direct():
		output, err = in.readOutput()
	default:
		output, err = in.kernel.output()
	}
	return output, uint32(result), err
}

func (in *instance) writeInput(input []byte) error {
	address, err := in.invoke(exportInput, uint64(len(input)))
	if err != nil {
		return err
	}
	buffer, err := span(in.memory.bytes(), uint64(uint32(address)), uint64(len(input)))
	copy(buffer, input)
	return err
}

func (in *instance) readOutput() ([]byte, error) {
	place, err := in.invoke(exportOutput, 0)
	if err != nil {
		return nil, err
	}
	return span(in.memory.bytes(), place>>32, uint64(uint32(place)))
}

// export looks a function up once, since each look-up allocates a stack for it.
func (in *instance) export(name string) api.Function {
	function, ok := in.exports[name]
	if !ok {
		function = in.module.ExportedFunction(name)
		// The engine would take a number given for a reference as a host address.
		if function != nil && slices.ContainsFunc(function.Definition().ParamTypes(), func(t api.ValueType) bool { return t != api.ValueTypeI32 }) {
			function = nil
		}
		in.exports[name] = function
	}
	return function
}

// invoke calls an export, if it exists, with one argument and then zeros. It
// returns the first result, or 0.
func (in *instance) invoke(name string, argument uint64) (uint64, error) {
	function := in.export(name)
	if function == nil {
		return 0, nil
	}
	stack := [2]uint64{argument}
	in.running = function
	if err := function.CallWithStack(in.self, stack[:]); err != nil {
		in.crashed = true
		return 0, err
	}
	if stackSize(function) > maxKeptStack {
		delete(in.exports, name)
	}
	return stack[0], nil
}

const maxKeptStack = 256 << 10

// stackSize is the size of a function's native stack, which only grows. wazero
// has no setting or accessor for it, so a test holds this to the pinned release.
func stackSize(function api.Function) int {
	if stack := reflect.ValueOf(function).Elem().FieldByName("stack"); stack.Kind() == reflect.Slice {
		return stack.Len()
	}
	return 0
}

// explain turns whatever ended the guest into what the caller is told.
func (in *instance) explain(err error) error {
	// The engine appends a stack trace to the first line.
	cause, _, _ := strings.Cut(err.Error(), "\n")
	switch {
	case in.stopped != nil:
		return in.stopped
	case in.starved || errors.Is(err, errNoRoom):
		return in.program.overMemory()
	case cause == "stack overflow":
		return errTooDeep
	}
	cause = strings.TrimSuffix(strings.TrimPrefix(cause, "wasm error: "), " (recovered by wazero)")
	if said, _, _ := strings.Cut(strings.TrimSpace(string(in.printed)), "\n"); said != "" {
		cause += ", after printing: " + excerpt([]byte(said))
	}
	return errorf(Trapped, "the plugin crashed: %s", cause)
}

// excerpt makes text of a guest's message, of a length that suits an error.
func excerpt(message []byte) string {
	const limit = 4 << 10
	text := strings.ToValidUTF8(string(message[:min(len(message), limit)]), "\uFFFD")
	if len(message) > limit {
		text += "…"
	}
	return text
}
