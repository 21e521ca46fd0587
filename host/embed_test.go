package host_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

// The example can use only what is public, since it is built as another module. Its worker is a copy of it.
func TestTheExampleBuildsFromAnotherModule(t *testing.T) {
	r := newRig(t, files{"toolgate.yaml": strings.NewReplacer("{file: mail_token}", "{}", "  notify:\n", "  notify:\n    isolation: process\n").Replace(settings)}, anySecret)
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer example-token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	root, err := filepath.Abs("..")
	testkit.Must(t, err)
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(root, name))
		testkit.Must(t, err)
		return string(content)
	}
	// It takes this module's requirements, so that nothing is downloaded.
	const module = "github.com/toolgate/toolgate"
	other := t.TempDir()
	testkit.Write(t, other, files{
		"main.go": read("examples/embed/main.go"),
		"go.sum":  read("go.sum"),
		"go.mod":  strings.Replace(read("go.mod"), module, "other.example/program", 1) + "\nrequire " + module + " v0.0.0\nreplace " + module + ` => "` + root + "\"\n",
	})
	command := exec.CommandContext(t.Context(), "go", "run", ".", r.handOver())
	command.Dir, command.Env = other, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	output, err := command.CombinedOutput()
	if want := "desk@subsidiary.example: success (allow)\nsales@rival.example: blocked (deny)\n"; err != nil || string(output) != want {
		t.Errorf("got %s, %v", output, err)
	}
	r.wantRequests(1)
}
