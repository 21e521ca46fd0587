package extend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/wire"
)

// A Supervisor starts a program when it is first needed, and again when it has died or hung, or its config has changed.
type Supervisor struct {
	*Program
	secrets *secret.Secrets
	output  *output

	lifetime  context.Context
	stop      context.CancelFunc
	processes sync.WaitGroup
	// answered is whether a request got an answer since the last start, and failing whether none has since the last failure.
	answered, failing atomic.Bool

	mu      sync.Mutex
	current *process
	// Until notBefore, a request that needs a start gets fault.
	pauses    *backoff.ExponentialBackOff
	notBefore time.Time
	fault     error
}

// Supervise starts nothing yet.
func Supervise(program *Program, secrets *secret.Secrets, log *slog.Logger) *Supervisor {
	s := &Supervisor{Program: program, secrets: secrets, output: newOutput(program.Name, secrets, log), pauses: backoff.NewExponentialBackOff()}
	s.pauses.InitialInterval, s.pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Close kills the processes, and waits for that.
func (s *Supervisor) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes.Wait()
}

// request runs do under the program's deadline. A caller that leaves sooner does
// not cancel it, or a hung process whose callers are all in a hurry would never be found out.
func request[T any](ctx context.Context, s *Supervisor, do func(context.Context, wire.ExtensionClient) (T, error)) (result T, err error) {
	var got T
	done := make(chan error, 1)
	go func() {
		done <- s.attempt(ctx, func(ctx context.Context, client wire.ExtensionClient) (err error) {
			got, err = do(ctx, client)
			return err
		})
	}()
	select {
	case err = <-done:
		result = got
	case <-ctx.Done():
		err = errors.New("it did not answer in time")
	}
	if err != nil {
		return result, fmt.Errorf("extension %s: %s", s.Name, s.output.safe(status.Convert(err).Message()))
	}
	return result, nil
}

func (s *Supervisor) attempt(caller context.Context, do func(context.Context, wire.ExtensionClient) error) error {
	config, err := s.resolveConfig(caller)
	if err != nil {
		return err
	}
	p, err := s.running(config)
	if err != nil {
		return err
	} else if caller.Err() != nil {
		return caller.Err()
	}
	ctx, cancel := context.WithTimeout(p.alive, s.Patience())
	defer cancel()
	switch err = do(ctx, p); status.Code(err) {
	case codes.DeadlineExceeded:
		err = fmt.Errorf("it did not answer within %v, and was killed", s.Patience())
	case codes.Unavailable, codes.Canceled:
		err = errors.New("its process ended before it answered")
	default:
		s.answered.Store(true)
		s.failing.Store(false)
		return err
	}
	if p.alive.Err() == nil {
		p.kill()
		s.failed(err)
	}
	return err
}

// resolveConfig reads the secrets for each request, so that a rotated one is picked up.
func (s *Supervisor) resolveConfig(ctx context.Context) (_ string, err error) {
	config := s.Config.With(func(name string) (value string) {
		if err == nil {
			value, err = s.secrets.Get(ctx, name)
		}
		err = cmp.Or(err, s.checkSecret(name, value))
		return value
	})
	return string(config), err
}

// running returns a live process that has this config.
func (s *Supervisor) running(config string) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, errors.New("the host is closed")
	}
	old := s.current
	isAlive := old != nil && old.alive.Err() == nil
	if isAlive && old.config == config {
		return old, nil
	}
	if s.answered.Swap(false) || isAlive {
		s.pauses.Reset()
	} else if time.Now().Before(s.notBefore) {
		return nil, s.fault
	}
	if isAlive {
		// The requests that it has get to finish.
		time.AfterFunc(s.Patience(), old.kill)
	}
	p, err := s.start(config)
	s.current, s.fault, s.notBefore = nil, err, time.Now().Add(s.pauses.NextBackOff())
	if err != nil {
		return nil, err
	}
	s.current, s.fault = p, errors.New("it keeps failing, and is started again after a pause")
	return p, nil
}

// failed logs the first of a run of failures.
func (s *Supervisor) failed(cause error) {
	if !s.failing.Swap(true) {
		s.output.log.Warn("an extension failed, and is started again when it is needed", "extension", s.Name, "why", cause)
	}
}
