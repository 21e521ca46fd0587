package cli_test

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

var (
	// A block is a file if its name stands before it.
	guideBlock = regexp.MustCompile("(?s)(?:`(\\S+)`:\n\n)?```(\\w*)\n(.*?)```")
	exitNote   = regexp.MustCompile(`# exits with (\d)$`)
)

func TestEveryExampleOfThePolicyGuideRuns(t *testing.T) {
	t.Parallel()
	dir, commands := testkit.Shipped(t, nil), 0
	for _, block := range guideBlock.FindAllStringSubmatch(testkit.ReadFile(t, "../../docs/policy-guide.md"), -1) {
		if file, language, text := block[1], block[2], block[3]; file != "" {
			testkit.Write(t, dir, testkit.Files{file: text})
		} else if language != "console" {
			t.Fatalf("nothing runs this example:\n%s", text)
		} else {
			for _, session := range strings.Split("\n"+strings.TrimSpace(text), "\n$ ")[1:] {
				command, output, _ := strings.Cut(session, "\n")
				runExample(t, dir, command, output)
				commands++
			}
		}
	}
	if commands < 15 {
		t.Errorf("only %d commands were found", commands)
	}
}

// runExample takes ... in the output for any text.
func runExample(t *testing.T, dir, command, want string) {
	if server, lasts := strings.CutSuffix(command, " &"); lasts {
		startExample(t, dir, server)
		return
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Dir = dir
	got, _ := shell.CombinedOutput()
	pattern := strings.ReplaceAll(strings.ReplaceAll(regexp.QuoteMeta(want), "\n"+`\.\.\.`, ".*"), `\.\.\.`, ".*")
	status := cmp.Or(strings.TrimPrefix(exitNote.FindString(command), "# exits with "), "0")
	if !regexp.MustCompile(`(?s)^`+pattern+`\n?$`).Match(got) || fmt.Sprint(shell.ProcessState.ExitCode()) != status {
		t.Errorf("$ %s\nexits with %d, and prints:\n%s", command, shell.ProcessState.ExitCode(), got)
	}
}

func startExample(t *testing.T, dir, command string) {
	free, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, cmp.Or(err, free.Close()))
	server := exec.CommandContext(t.Context(), "sh", "-c", "exec "+strings.Replace(command, "127.0.0.1:7421", free.Addr().String(), 1))
	server.Dir = dir
	testkit.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	testkit.Eventually(t, command+" listens", func() bool {
		conn, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	})
}
