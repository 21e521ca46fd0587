package child

import (
	"context"
	"io"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// A launch is go-plugin's runner. Its own would give the child the host's standard input.
type launch struct {
	command *exec.Cmd
	stdout  io.ReadCloser
	ended   chan struct{}
}

func (l *launch) Start(context.Context) error {
	// Nothing is written to it. Wait closes it, and so does the end of this process.
	if _, err := l.command.StdinPipe(); err != nil {
		return err
	}
	var err error
	if l.stdout, err = l.command.StdoutPipe(); err != nil {
		return err
	}
	// A program that the child started may keep its standard error open.
	l.command.SysProcAttr, l.command.WaitDelay = attributes(), time.Second
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so no other goroutine may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := l.command.Start()
		if started <- err; err == nil {
			_ = l.command.Wait()
		}
		close(l.ended)
	}()
	return <-started
}

func (l *launch) Wait(context.Context) error {
	<-l.ended
	return nil
}

func (l *launch) Kill(context.Context) error      { return l.command.Process.Kill() }
func (l *launch) Stdout() io.ReadCloser           { return l.stdout }
func (l *launch) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (l *launch) Name() string                    { return l.command.Path }
func (l *launch) ID() string                      { return strconv.Itoa(l.command.Process.Pid) }
func (l *launch) Diagnose(context.Context) string { return "" }

func (*launch) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*launch) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
