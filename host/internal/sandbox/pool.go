package sandbox

import (
	"context"
	"slices"
	"time"
)

const (
	// No plugin may fill the host: it takes four of them to make a fifth wait.
	maxRunning          = 128
	maxRunningPerPlugin = 32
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
	return errorf(Busy, "too many calls are waiting for plugin %s", p.Name)
}

// take returns a clean instance: the one last used, whose pages are warm, or a new one.
func (p *program) take() (*instance, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		in := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		return in, nil
	}
	p.mu.Unlock()
	return p.newInstance()
}

// giveBack makes a used instance clean again, or throws it away.
func (p *program) giveBack(in *instance) {
	if p.snapshot != nil && !in.crashed && p.snapshot.restore(in) {
		p.park(in)
		return
	}
	in.close()
	if p.snapshot == nil {
		p.prepareAhead()
	}
}

// prepareAhead starts an instance for a later call, if the plugin has room to spare.
func (p *program) prepareAhead() {
	select {
	case p.running <- struct{}{}:
		p.sandbox.work.Go(func() {
			defer func() { <-p.running }()
			if in, err := p.newInstance(); err == nil {
				p.park(in)
			}
		})
	default:
	}
}

func (p *program) park(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in.parkedAt = time.Now()
	p.idle = append(p.idle, in)
}

func (p *program) closeIdle(before time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && p.idle[0].parkedAt.Before(before) {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}
