//go:build !race

package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

// These spend their time in compilers, so they run once: on SQLite, and with no race detector.
func once(t *testing.T) {
	if t.Parallel(); testkit.HasPostgres() {
		t.Skip("it does not depend on the store")
	}
}

func TestJourneys(t *testing.T) {
	once(t)
	runScripts(t, "testdata/journeys")
}

func TestDevRebuildsOnSaveAndShowsWhatHappens(t *testing.T) {
	once(t)
	dir := testkit.Bare(t, testkit.Files{"policies/all.cedar": "permit (principal, action, resource);"})
	run(t, dir, "new", "shout")
	source := testkit.ReadFile(t, dir+"/plugins/shout/main.go")
	command := toolgate(t, dir, "dev", "--listen", "127.0.0.1:0")
	typing, err := command.StdinPipe()
	testkit.Must(t, err)
	output, err := command.StdoutPipe()
	testkit.Must(t, err)
	command.Stderr = command.Stdout
	testkit.Must(t, command.Start())
	lines := bufio.NewScanner(output)
	// See waits for some texts, in any order.
	see := func(texts ...string) {
		t.Helper()
		for seen := ""; slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(seen, text) }); seen += lines.Text() + "\n" {
			if !lines.Scan() {
				t.Fatalf("it ended with\n%s\nand without %q", seen, texts)
			}
		}
	}
	defer time.AfterFunc(5*time.Minute, func() { _ = command.Process.Kill() }).Stop()

	see("Built shout", "Save a file")
	testkit.Write(t, dir, testkit.Files{"plugins/shout/main.go": source + "oops"})
	see("main.go:24")
	fmt.Fprintln(typing, `shout {"text": "kept"}`)
	see(`{"text":"KEPT"}`)

	testkit.Write(t, dir, testkit.Files{"plugins/shout/main.go": strings.Replace(source, "return Output{strings.ToUpper(",
		`println("about to ask"); sdk.Fetch(sdk.Request{URL: "https://a.example/"}); return Output{strings.ToLower(`, 1)})
	see("Built shout", "reloaded")
	fmt.Fprintln(typing, `shout {"text": "NEW"}`)
	see(`{"text":"new"}`, "about to ask", "shout by u-1042: refused egress.denied GET https://a.example/", "shout by u-1042: success")

	// A call from another terminal shows too.
	_ = toolgate(t, dir, "call", "shuot", "--user", "u-7").Run()
	see("by u-7: blocked tool.unknown")
	testkit.Must(t, command.Process.Signal(os.Interrupt))
	_, _ = io.Copy(io.Discard, output)
	testkit.Must(t, command.Wait())
}
