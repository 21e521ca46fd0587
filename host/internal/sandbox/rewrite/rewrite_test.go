package rewrite_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

const header = "\x00asm\x01\x00\x00\x00"

func section(id byte, content string) string { return string([]byte{id, byte(len(content))}) + content }

// sample has every kind of section, and a function with a loop, a table branch, a call and bulk and vector instructions.
var sample = func() string {
	body := "\x01\x01\x7f" + "\x03\x40\x02\x40\x41\x00\x0e\x01\x00\x00\x0b\x0b" + "\x10\x00" + "\x41\x00\x41\x00\x41\x01\xfc\x0b\x00" +
		"\x41\x00\xfd\x00\x04\x00\xfd\x80\x01\x1a" + "\x23\x00\x24\x00" + "\xd2\x01\x1a" + "\x0b"
	return header + section(1, "\x01\x60\x00\x00") + section(2, "\x01\x01a\x01b\x00\x00") + section(3, "\x01\x00") +
		section(4, "\x01\x70\x00\x01") + section(5, "\x01\x00\x01") + section(6, "\x01\x7f\x01\x41\x00\x0b") + section(7, "\x01\x01f\x00\x01") +
		section(8, "\x01") + section(9, "\x01\x00\x41\x00\x0b\x01\x01") + section(12, "\x01") +
		section(10, "\x01"+string([]byte{byte(len(body))})+body) + section(11, "\x01\x00\x41\x00\x0b\x01x") + section(0, "\x01n")
}()

func validate(module []byte) error {
	ctx := context.Background()
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithDebugInfoEnabled(false))
	defer runtime.Close(ctx)
	_, err := runtime.CompileModule(ctx, module)
	return err
}

func some(f rewrite.Function) bool { return f.From == "a" }

func TestTheResultIsValid(t *testing.T) {
	for _, module := range []string{header, sample, strings.Replace(sample, "\x01a", "\x01z", 1)} {
		rewritten, err := rewrite.Module([]byte(module), some)
		if err != nil {
			t.Fatal(err)
		}
		if err := validate(rewritten.Module); err != nil {
			t.Error(err)
		}
		if _, err := rewrite.Module(rewritten.Module, some); err == nil {
			t.Error("a module that imports the meter was accepted")
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, module := range map[string]string{
		"not a valid WebAssembly": "<html>",
		"component":               "\x00asm\x0d\x00\x01\x00",
		"empty":                   "",
		"cut short":               header + section(1, "\xff\xff\xff\xff\x0f"),
		"out of order":            header + section(3, "\x00") + section(1, "\x00"),
		"shared":                  header + section(5, "\x01\x03\x01\x01"),
		"the limit is":            header + section(4, "\x01\x70\x00\xff\xff\xff\x0f"),
		"does not offer":          header + section(2, "\x01\x01a\x01b\x02\x00\x01"),
		"are the host's":          header + section(7, "\x01\x0etoolgate.start\x02\x00"),
		"differ in number":        header + section(1, "\x01\x60\x00\x00") + section(3, "\x01\x00"),
		"locals":                  header + section(1, "\x01\x60\x00\x00") + section(3, "\x01\x00") + section(10, "\x01\x08\x01\xff\xff\xff\xff\x0f\x7f\x0b"),
	} {
		if _, err := rewrite.Module([]byte(module), some); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever the rewriter accepts, it must not panic on, and must leave valid if it was.
func FuzzModule(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, module []byte) {
		_, _, _ = rewrite.Outline(module, some)
		rewritten, err := rewrite.Module(module, some)
		// The validator believes the counts in a name section, and only a compiler process may run out of memory.
		if err != nil || bytes.Contains(module, []byte("name")) || validate(module) != nil {
			return
		}
		if err := validate(rewritten.Module); err != nil {
			t.Errorf("the rewrite made it invalid: %v", err)
		}
	})
}

func TestTheVersionFollowsTheResult(t *testing.T) {
	rewritten, err := rewrite.Module([]byte(sample), some)
	if want := fmt.Sprintf("%.4x", sha256.Sum256(rewritten.Module)); err != nil || rewrite.Version != want {
		t.Errorf("the result has changed, so make Version %q: %v", want, err)
	}
}

func TestOutline(t *testing.T) {
	exports, absent, err := rewrite.Outline([]byte(sample), func(rewrite.Function) bool { return false })
	if got := fmt.Sprint(exports, absent, err); got != "[{ f :}] [{a b :}] <nil>" {
		t.Errorf("got %s", got)
	}
	crowded := header + "\x07\xc3\x9a\x0c" + "\xc0\x9a\x0c" + strings.Repeat("\x00", 200_000)
	if _, _, err := rewrite.Outline([]byte(crowded), some); err == nil || !strings.Contains(err.Error(), "the limit is 100000") {
		t.Errorf("got %v", err)
	}
}
