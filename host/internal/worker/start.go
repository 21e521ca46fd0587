package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"
	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "TOOLGATE_WORKER", MagicCookieValue: "sandbox"}

// contract is the worker as go-plugin knows it.
type contract struct{ service *Service }

func (c contract) Server(*plugin.MuxBroker) (any, error)                     { return c.service, nil }
func (contract) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) { return client, nil }

const (
	contractName = "sandbox"
	startTimeout = 30 * time.Second
	// laneCount is one for control, and one for each call that can run at once.
	laneCount = 1 + sandbox.MaxRunningPerPlugin
	// envelope is room for all of a message but its largest part.
	envelope = 1 << 20
)

// start leaves the worker running and confined, or not at all.
func (w *Worker) start(budget int) error {
	program, err := child.Self()
	if err != nil {
		return err
	}
	command := exec.CommandContext(context.Background(), program, "worker", w.plugin.Name) //nolint:gosec // It is this program, and the words are for ps.
	command.Args[0], command.Dir, command.Stderr = "toolgate", "/", &w.crash
	// Left to find the number of processors, Go keeps files open.
	command.Env = append(child.SelfEnv(), "GOTRACEBACK=none", "GODEBUG=containermaxprocs=0", fmt.Sprint("GOMAXPROCS=", min(runtime.GOMAXPROCS(0), runtime.NumCPU())))
	config := plugin.ClientConfig{HandshakeConfig: handshake, Plugins: plugin.PluginSet{contractName: contract{}}, StartTimeout: startTimeout}
	if w.process, err = child.Start(command, config); err != nil {
		return errors.New(strings.TrimSpace(err.Error() + " " + w.crash.String()))
	}
	defer time.AfterFunc(startTimeout, w.process.Kill).Stop()
	if err = w.connect(budget); err != nil {
		w.end(errClosed)
	}
	return err
}

func (w *Worker) connect(budget int) error {
	dispensed, err := w.process.Dispense(contractName)
	if err != nil {
		return err
	}
	w.setUp, _ = dispensed.(*rpc.Client)
	private, err := os.MkdirTemp(child.TempDir(), "toolgate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	settings := Settings{Plugin: w.plugin, Budget: budget, Socket: filepath.Join(private, "lanes")}
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "unix", settings.Socket)
	if err != nil {
		return err
	}
	defer listener.Close()

	var accepting errgroup.Group
	accepting.Go(func() error {
		for range laneCount {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			w.lanes = append(w.lanes, newLane(conn, max(w.plugin.Limits.Output, w.plugin.Limits.LongestContent())+envelope))
		}
		return nil
	})
	if err := w.setUp.Call("Plugin.Confine", settings, &w.confinement); err != nil {
		_, _ = listener.Close(), accepting.Wait()
		return err
	}
	if err := accepting.Wait(); err != nil {
		return err
	}
	w.control, w.free = w.lanes[0], make(chan *lane, laneCount)
	w.control.limit = 64
	for _, l := range w.lanes[1:] {
		w.free <- l
	}
	return nil
}

// Probe starts a worker with no plugin, and returns how this machine confines it.
func Probe() (Confinement, error) {
	w := &Worker{plugin: sandbox.Plugin{Name: "probe", Limits: sandbox.DefaultLimits}}
	if err := w.start(sandbox.DefaultBudget); err != nil {
		return Confinement{}, err
	}
	w.Close()
	return w.confinement, nil
}

// Confinement is what keeps a worker in.
type Confinement struct {
	// Landlock is the version of its ABI, or 0 if the kernel has none.
	Landlock int  `json:"landlock"`
	Seccomp  bool `json:"seccomp"`
	// Refused has what the worker then tried, in vain.
	Refused []string `json:"refused"`
}
