package sandbox

import (
	"context"
	"errors"
	"fmt"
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
	exports map[string]*export
	// held is its part of the budget, and resident as much linear memory as it may have touched.
	held, resident int

	globals    []api.MutableGlobal
	tainted    api.Global
	cramped    api.Global
	references api.Global

	drewRandom bool
	crashed    bool
	rewinding  bool
	parkedAt   time.Time

	visit
}

type instanceKey struct{}

// setUp makes a new instance ready for a call: laid out from the snapshot if
// there is one, and otherwise started by its own code.
func (in *instance) setUp(ctx context.Context) error {
	p := in.program
	in.self, in.exports = context.WithValue(context.Background(), instanceKey{}, in), map[string]*export{}
	switch err := in.instantiate(); {
	case err != nil:
		return p.unusable(err)
	case p.snapshot == nil:
		return in.start(ctx)
	case !p.snapshot.restore(in):
		return p.unusable(errors.New("its snapshot could not be restored"))
	}
	return nil
}

func (in *instance) instantiate() error {
	p := in.program
	var from image = copiedImage(nil)
	if p.snapshot != nil {
		from = p.snapshot.image
	}
	memory, err := from.newMemory(p.Limits.Memory)
	if err != nil {
		return err
	}
	in.memory = memory
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return (*allocation)(in) })
	module, err := p.sandbox.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.self, allocator),
		p.compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		in.memory.free()
		return err
	}
	in.module = module
	in.tainted = in.module.ExportedGlobal(rewrite.Tainted)
	in.cramped = in.module.ExportedGlobal(rewrite.Cramped)
	in.references = in.module.ExportedGlobal(rewrite.References)
	for {
		global, ok := in.module.ExportedGlobal(rewrite.Global(len(in.globals))).(api.MutableGlobal)
		if !ok {
			return nil
		}
		in.globals = append(in.globals, global)
	}
}

func (in *instance) close() {
	if in.module != nil {
		_ = in.module.Close(in.self)
	}
}

// start runs the module's own initialisation, with no authority. _start is a
// command's main function, and is never run.
func (in *instance) start(ctx context.Context) error {
	defer in.begin(ctx, in.program.Limits.startTimeout(), Inert{})()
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
	if job.began != nil {
		job.began()
	}
	output, status, err := in.exchange(job)
	if exit, ok := errors.AsType[exitStatus](err); ok && !in.direct() {
		output, err = in.kernel.output()
		status = uint32(exit)
	}
	switch message := in.kernel.block(in.kernel.errorHandle); {
	case err != nil:
		return nil, in.explain(err)
	case (status != 0 || len(message) > 0) && in.wanting() != nil:
		return nil, in.wanting()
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
		err = in.shareInput(job.Input)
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

// shareInput may be stopped for want of memory, as a host function is, but has no engine around it.
func (in *instance) shareInput(input []byte) (err error) {
	defer func() {
		if in.stopped != nil {
			_, err = recover(), in.stopped
		}
	}()
	in.kernel.inputLength = uint64(len(input))
	in.kernel.inputAt, err = in.allocate(in.kernel.inputLength)
	copy(in.kernel.block(in.kernel.inputAt), input)
	return err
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
