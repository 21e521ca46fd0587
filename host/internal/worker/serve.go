package worker

import (
	"context"
	"io"
	"log"
	"math"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// init turns the copy into a worker, before the main function of whatever program this is.
func init() {
	if os.Getenv(handshake.MagicCookieKey) != handshake.MagicCookieValue {
		return
	}
	child.EndWithParent()
	log.SetOutput(io.Discard) // Standard error is for a crash.
	service := &Service{inherited: dropInherited()}
	plugin.Serve(&plugin.ServeConfig{HandshakeConfig: handshake, Plugins: plugin.PluginSet{contractName: contract{service}}, Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Error})})
	if !service.confined.Load() {
		syscall.Exit(1)
	}
	select {} // The lanes go on.
}

// Service is what the host asks of a new worker, through go-plugin.
type Service struct {
	// inherited is why descriptors from before are still open.
	inherited error
	solo      *sandbox.Solo
	confined  atomic.Bool

	control *lane
	// loans has the answers to borrow, which the sandbox calls under its lock.
	loans chan *reply
}

// Settings are all that a worker is told of the workspace.
type Settings struct {
	Plugin sandbox.Plugin
	Budget int
	// Socket is where the host waits for the lanes.
	Socket string
}

// Confine opens all that the worker will ever have open, and then gives up the right to open more.
func (s *Service) Confine(settings Settings, confinement *Confinement) (err error) {
	if s.inherited != nil {
		return s.inherited
	}
	if s.solo, err = sandbox.NewSolo(settings.Plugin, settings.Budget, s.borrow); err != nil {
		return err
	}
	lanes := make([]*lane, laneCount)
	for i := range lanes {
		conn, err := (&net.Dialer{}).DialContext(context.Background(), "unix", settings.Socket)
		if err != nil {
			return err
		}
		lanes[i] = newLane(conn, math.MaxInt)
	}
	if *confinement, err = confine(settings.Plugin.Limits.Memory); err != nil {
		return err
	}
	s.control, s.loans = lanes[0], make(chan *reply)
	s.confined.Store(true)
	go s.pulse()
	go s.listen()
	for _, l := range lanes[1:] {
		go (&relay{lane: l, solo: s.solo, longest: settings.Plugin.Limits.LongestContent()}).serve()
	}
	return nil
}

// A Source is a module, and the memory that compiling it may take.
type Source struct {
	Module []byte
	Memory int
}

// Compile compiles the plugin's module.
func (s *Service) Compile(source Source, _ *bool) error {
	return s.solo.Compile(source.Module, source.Memory)
}

func (s *Service) pulse() {
	for range time.Tick(pulseEvery) {
		orExit(s.control.send(report{}))
	}
}

func (s *Service) listen() {
	var shedding atomic.Bool
	for {
		var o order
		if orExit(s.control.receive(&o)); o.Reply != nil {
			s.loans <- o.Reply
		} else if !shedding.Swap(true) {
			// It tells the host of each instance, and the answers come here.
			go func() {
				defer shedding.Store(false)
				s.solo.Shed()
			}()
		}
	}
}

func (s *Service) borrow(bytes int) bool {
	orExit(s.control.send(report{Holds: &bytes}))
	return !(<-s.loans).Refused
}

// orExit ends a worker that has lost its host.
func orExit(err error) {
	if err != nil {
		syscall.Exit(1)
	}
}
