// Package child starts the host's other processes through go-plugin. Left to
// that library, each would read the host's standard input, see its environment
// and outlive it.
package child

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
)

// A Process is a running child, with its one connection.
type Process struct {
	plugin.ClientProtocol
	launch *launch
}

// maxTempDir leaves room for go-plugin's own names in the path of a socket.
const maxTempDir = 64

// TempDir is the temporary folder, by a path that holds in a child's own folder too.
func TempDir() string {
	dir, _ := filepath.Abs(os.TempDir())
	return dir
}

// Start runs command, with no environment but its Env, and connects to it. A
// crash is written to the command's Stderr. config names no command, checksum or logger.
func Start(command *exec.Cmd, config plugin.ClientConfig) (*Process, error) {
	if temporary := TempDir(); len(temporary) > maxTempDir && runtime.GOOS != "windows" {
		return nil, fmt.Errorf("%s is too long a path for a socket; set TMPDIR to one of up to %d bytes", temporary, maxTempDir)
	}
	l := &launch{command: command, ended: make(chan struct{})}
	// With the socket gone, no other process can connect, and a crash leaves nothing behind.
	var sockets string
	defer func() { _ = os.RemoveAll(sockets) }()
	config.RunnerFunc = func(_ hclog.Logger, handshake *exec.Cmd, dir string) (runner.Runner, error) {
		command.Env, sockets = append(command.Env, handshake.Env...), dir
		return l, nil
	}
	config.UnixSocketConfig = &plugin.UnixSocketConfig{TempDir: TempDir()}
	config.SkipHostEnv, config.Logger = true, hclog.New(&hclog.LoggerOptions{Level: hclog.Off})
	config.GRPCDialOptions = append(config.GRPCDialOptions, grpc.WithIdleTimeout(0))
	protocol, err := plugin.NewClient(&config).Client()
	if err == nil {
		err = protocol.Ping()
	}
	p := &Process{protocol, l}
	if err != nil && command.Process != nil {
		p.Kill()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Kill ends the process and its connection, and waits for that.
func (p *Process) Kill() {
	_ = p.launch.command.Process.Kill()
	<-p.launch.ended
	// The other kind of connection ends by itself, and would complain on standard error.
	if client, ok := p.ClientProtocol.(*plugin.GRPCClient); ok && client != nil {
		_ = client.Close()
	}
}

// Ended is closed when the process has ended, and all that it printed is written.
func (p *Process) Ended() <-chan struct{} { return p.launch.ended }

// State says how the process ended. It is valid once it has.
func (p *Process) State() *os.ProcessState { return p.launch.command.ProcessState }

// ID is the system's number for the process.
func (p *Process) ID() int { return p.launch.command.Process.Pid }

// EndWithParent has a child end when its standard input does, which is when its
// parent has, and no sooner. On Linux the kernel sees to that as well.
func EndWithParent() {
	// A service manager signals every process, and the host needs its children to finish its calls.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		syscall.Exit(1)
	}()
}

// Self is this program, even after an upgrade has replaced its file.
func Self() (string, error) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
	}) {
		return "", errors.New("the host must start a copy of its program, so it cannot be a library for another language")
	}
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// SelfEnv is what a copy of this program needs of the environment in order to start.
func SelfEnv() (env []string) {
	for _, name := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
