package extend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/wire"
)

// StartTimeout is how long a process has to start and take its config.
const StartTimeout = 10 * time.Second

// A process is one run of a program, with one config.
type process struct {
	wire.ExtensionClient
	config string
	// alive ends when the process is killed, or has ended.
	alive context.Context
	kill  context.CancelFunc
}

func (s *Supervisor) start(config string) (_ *process, err error) {
	p := &process{config: config}
	p.alive, p.kill = context.WithCancel(s.lifetime)
	late := time.AfterFunc(StartTimeout, p.kill)
	defer func() {
		if !late.Stop() {
			err = fmt.Errorf("it did not start within %v", StartTimeout)
		}
		if err != nil {
			p.kill()
		}
	}()
	if err := s.connect(p); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(p.alive, StartTimeout)
	defer cancel()
	is, err := p.Configure(ctx, &wire.ConfigureRequest{Config: []byte(config)})
	if err != nil {
		return nil, err
	}
	offers := map[Kind]bool{SecretProvider: is.Secrets, FactResolver: is.Facts, LedgerSink: is.Sink}
	for _, kind := range s.Kinds {
		if !offers[kind] {
			return nil, fmt.Errorf("the settings use it as a %s, which it is not", kind)
		}
	}
	return p, nil
}

func (s *Supervisor) connect(p *process) error {
	command, err := s.command(p.alive)
	if err != nil {
		return err
	}
	stderr := s.output.stream()
	command.Stderr = stderr
	running, err := child.Start(command, plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake,
		Plugins:          wire.Plugins(nil),
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		SyncStdout:       s.output.stream(),
		SyncStderr:       s.output.stream(),
		// There the connection is to a port, which any user could reach.
		AutoMTLS: runtime.GOOS == "windows",
	})
	for _, file := range command.ExtraFiles {
		_ = file.Close()
	}
	if err != nil && command.ProcessState != nil && command.ProcessState.Exited() {
		return fmt.Errorf("it ended as it started, with %v, after printing: %s", command.ProcessState, cmp.Or(stderr.last, "nothing"))
	} else if err != nil {
		return fmt.Errorf("it did not start as an extension: %w", err)
	}
	s.processes.Go(func() {
		<-running.Ended()
		if p.alive.Err() == nil {
			p.kill()
			s.failed(errors.New(running.State().String()))
		}
		running.Kill()
	})
	client, err := running.Dispense(wire.Name)
	p.ExtensionClient, _ = client.(wire.ExtensionClient)
	return err
}
