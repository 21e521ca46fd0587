package sandbox_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func randomModule(seed uint64) []byte {
	w := newWriter(seed, 1)
	w.tainting = true
	g := w.guest().importing("test/note", "i:i")
	g.functions = append(g.functions,
		function{"run", "i:i", join(w.statements(maxNesting), w.value(3))},
		function{"begin", ":", join(i32(int(seed%100)), setGlobal(0))},
		function{"peek", "i:i", join(getGlobal(0), tableSize, code{0x77})})
	g.start = 1 + randomHelpers + 2
	return g.assemble()
}

var errEndless = errors.New("it may never end")

// behaviour is all that can be seen of a module, in an engine that knows nothing of the sandbox.
func behaviour(t *testing.T, engine wazero.RuntimeConfig, module []byte) (string, error) {
	var seen strings.Builder
	runtime := wazero.NewRuntimeWithConfig(t.Context(), engine.WithMemoryLimitPages(64).WithDebugInfoEnabled(false))
	defer runtime.Close(t.Context())
	refuels := 0
	_, err := runtime.NewHostModuleBuilder(rewrite.MeterModule).NewFunctionBuilder().WithFunc(func() uint32 {
		if refuels++; refuels > 200_000 {
			panic(errEndless)
		}
		// So little that the meter's own path is taken everywhere.
		return uint32(refuels % 3)
	}).Export(rewrite.MeterFunction).Instantiate(t.Context())
	testkit.Must(t, err)
	_, err = runtime.NewHostModuleBuilder("test").NewFunctionBuilder().WithFunc(func(n uint32) uint32 {
		fmt.Fprint(&seen, "noted ", n, ", ")
		return n + 1
	}).Export("note").Instantiate(t.Context())
	testkit.Must(t, err)

	instance, err := runtime.InstantiateWithConfig(t.Context(), module, wazero.NewModuleConfig().WithStartFunctions(rewrite.Start))
	if err != nil {
		return "", err
	}
	for i, name := range []string{"run", "peek", "run", "run", "peek"} {
		function := instance.ExportedFunction(name)
		if function == nil || !bytes.Equal(function.Definition().ParamTypes(), []byte{0x7f}) || !bytes.Equal(function.Definition().ResultTypes(), []byte{0x7f}) {
			return "", errors.New("it has other exports")
		}
		results, err := function.Call(context.Background(), uint64(i*1021))
		trap, _, _ := strings.Cut(fmt.Sprint(err), "\n")
		switch {
		case errors.Is(err, errEndless) || strings.Contains(trap, "stack overflow"):
			return "", errEndless
		case err != nil:
			fmt.Fprint(&seen, trap, ", ")
		default:
			fmt.Fprint(&seen, uint32(results[0]), ", ")
		}
	}
	if !reflect.ValueOf(instance.Memory()).IsNil() {
		memory, _ := instance.Memory().Read(0, instance.Memory().Size())
		fmt.Fprintf(&seen, "memory %d %.8x", len(memory), sha256.Sum256(memory))
	}
	return seen.String(), nil
}

// sameMeaning runs the rewritten module first, as only that can be stopped.
func sameMeaning(t *testing.T, engine wazero.RuntimeConfig, module []byte) error {
	rewritten, err := rewrite.Module(module, func(rewrite.Function) bool { return true })
	if err != nil {
		return err
	}
	got, err := behaviour(t, engine, rewritten.Module)
	if err != nil {
		return err
	}
	want, err := behaviour(t, engine, module)
	if err == nil && got != want {
		t.Errorf("rewritten: %s\noriginal:  %s", got, want)
	}
	return err
}

func TestARewrittenModuleGivesTheSameResults(t *testing.T) {
	for seed := range uint64(150) {
		if err := sameMeaning(t, wazero.NewRuntimeConfig(), randomModule(seed)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func FuzzARewrittenModuleGivesTheSameResults(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(randomModule(seed))
	}
	f.Fuzz(func(t *testing.T, module []byte) {
		// The engine believes the counts in a name section.
		if !bytes.Contains(module, []byte("name")) {
			_ = sameMeaning(t, wazero.NewRuntimeConfigInterpreter(), module)
		}
	})
}
