package sandbox

import (
	"context"
	"slices"
	"time"
)

// MaxRunningPerPlugin keeps a plugin from filling the host: it takes four of them to make a fifth wait.
const MaxRunningPerPlugin = 32

const (
	maxRunning          = 128
	maxWaitingPerPlugin = 1024
	maxWait             = 30 * time.Second
	idleLifetime        = 30 * time.Second
)

// admit waits for the right to use an instance, and holds none while it waits.
func (p *program) admit(ctx context.Context) error {
	if err := p.enter(ctx, p.running); err != nil {
		return err
	}
	err := p.enter(ctx, p.sandbox.running)
	if err != nil {
		<-p.running
	}
	return err
}

func (p *program) leave() {
	<-p.sandbox.running
	<-p.running
}

func (p *program) enter(ctx context.Context, slots chan<- struct{}) error {
	select {
	case slots <- struct{}{}:
		return nil
	default:
	}
	defer p.waiting.Add(-1)
	if p.waiting.Add(1) <= maxWaitingPerPlugin {
		select {
		case slots <- struct{}{}:
			return nil
		case <-ctx.Done():
			return errCancelled
		case <-time.After(maxWait):
		}
	}
	return p.tooManyWaiting()
}

func (p *program) tooManyWaiting() *Error {
	return errorf(Busy, "too many calls are waiting for plugin %s", p.Name)
}

// take returns a clean instance: the one last used, whose pages are warm, or a
// new one once there is memory for it. It holds none while it waits.
func (p *program) take(ctx context.Context, patience time.Duration) (in *instance, _ error) {
	size := p.startSize()
	if p.overhead+size > p.most() {
		return nil, p.overShare()
	}
	if !p.sandbox.await(ctx, patience, func() bool {
		if last := len(p.idle) - 1; last >= 0 && patience > 0 {
			in = p.idle[last]
			p.idle = slices.Delete(p.idle, last, last+1)
		} else if p.makeRoom(p.most()) {
			in = &instance{program: p, resident: size}
			in.setHold(in.idleHold())
		}
		return in != nil
	}) {
		if ctx.Err() != nil {
			return nil, errCancelled
		}
		return nil, p.noMemory()
	}
	if in.module == nil {
		if err := in.setUp(ctx); err != nil {
			in.discard()
			return nil, err
		}
	}
	return in, nil
}

// startSize is the linear memory of a new instance.
func (p *program) startSize() int {
	if p.snapshot != nil {
		return p.snapshot.size
	}
	return p.declaredSize
}

func (in *instance) idleHold() int { return min(in.need()+holdStep, in.program.most()) }

// giveBack makes a used instance clean again, or throws it away.
func (p *program) giveBack(in *instance) {
	if p.snapshot != nil && !in.crashed && p.snapshot.restore(in) {
		p.park(in)
		return
	}
	in.discard()
	if p.snapshot == nil {
		p.prepareAhead()
	}
}

func (in *instance) discard() {
	in.close()
	in.program.sandbox.mu.Lock()
	defer in.program.sandbox.mu.Unlock()
	in.setHold(0)
}

// prepareAhead starts an instance for a later call, if the plugin has room to spare.
func (p *program) prepareAhead() {
	select {
	case p.running <- struct{}{}:
	default:
		return
	}
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	p.use()
	go func() {
		defer p.done()
		defer func() { <-p.running }()
		// With no patience, it takes no idle instance and waits for nothing.
		if in, err := p.take(p.sandbox.lifetime, 0); err == nil {
			p.park(in)
		}
	}()
}

func (p *program) park(in *instance) {
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	in.parkedAt = time.Now()
	in.setHold(min(in.held, in.idleHold()))
	p.idle = append(p.idle, in)
	p.sandbox.budget.wake()
}

// closeOldest needs Sandbox.mu.
func (p *program) closeOldest() bool {
	if len(p.idle) == 0 {
		return false
	}
	p.idle[0].close()
	p.idle[0].setHold(0)
	p.idle = slices.Delete(p.idle, 0, 1)
	return true
}
