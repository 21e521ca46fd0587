package sandbox

import (
	"context"
	"errors"
	"time"
)

// DefaultBudget is the memory of all plugins together.
const DefaultBudget = 2 << 30

// A budget is the memory that code, snapshots and instances hold. Sandbox.mu guards it.
//
// One rule keeps calls from waiting on each other for ever: an instance gets
// more only while all that it could still ask for is free. So the last one that
// got any can always finish, and then the one before it.
type budget struct {
	total, used int
	// freed is closed when there may be room again. It is nil while nobody waits.
	freed chan struct{}
	// lender is set in a worker, whose memory is part of its host's.
	lender Lender
}

// askAgain is how often a call that waits looks for room that nothing announces:
// in a worker's host, or in a plugin that has gone unused.
const askAgain = 10 * time.Millisecond

// share is the most that one plugin holds.
func (b *budget) share() int { return b.total / 2 }

func (b *budget) wake() {
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// hold changes what the program holds by the given bytes.
func (p *program) hold(bytes int) {
	b := &p.sandbox.budget
	p.used += bytes
	if b.used += bytes; bytes < 0 {
		b.wake()
	}
	if b.lender != nil && bytes != 0 {
		b.lender(b.used)
	}
}

// most is all that one instance could come to hold.
func (p *program) most() int {
	return min(p.overhead+p.Limits.Memory+maxVariables+maxStack+holdStep, p.sandbox.budget.share()-p.fixed)
}

// makeRoom reports whether the program may take so many bytes, after giving up what is idle.
func (p *program) makeRoom(bytes int) bool {
	b := &p.sandbox.budget
	// The host sets aside all that it lends, until hold tells it how much was taken.
	for p.used+bytes > b.share() || b.lender != nil && !b.lender(p.used+bytes) {
		if !p.closeOldest() {
			return false
		}
	}
	for b.used+bytes > b.total {
		if !p.sandbox.reclaim() {
			return false
		}
	}
	return true
}

// reclaim closes the instance that has been idle longest. With none, it unloads
// the plugin that was used longest ago. One that is only between two calls is
// spared, by the measure of what it took to load.
func (s *Sandbox) reclaim() bool {
	var idlest, unused *program
	for _, p := range s.programs {
		if len(p.idle) > 0 && (idlest == nil || p.idle[0].parkedAt.Before(idlest.idle[0].parkedAt)) {
			idlest = p
		}
		if p.users == 0 && p.fixed > 0 && time.Since(p.usedAt) > min(p.loadTime, maxWait/10) && (unused == nil || p.usedAt.Before(unused.usedAt)) {
			unused = p
		}
	}
	if idlest != nil {
		return idlest.closeOldest()
	}
	for _, p := range s.programs {
		if p.isLoaded() && p.worker != nil {
			p.worker.Shed()
		}
	}
	if unused != nil {
		unused.unload()
		delete(s.programs, unused.key())
	}
	return unused != nil
}

// await tries until try succeeds, or ctx or the patience ends. try runs under Sandbox.mu.
func (s *Sandbox) await(ctx context.Context, patience time.Duration, try func() bool) bool {
	var expired <-chan time.Time
	for {
		s.mu.Lock()
		if try() {
			s.mu.Unlock()
			return true
		}
		if s.budget.freed == nil {
			s.budget.freed = make(chan struct{})
		}
		freed := s.budget.freed
		s.mu.Unlock()
		if expired == nil {
			expired = time.After(patience)
		}
		select {
		case <-freed:
		case <-time.After(askAgain):
		case <-expired:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// reserveFixed holds memory for as long as the program is loaded.
func (p *program) reserveFixed(bytes int) error {
	if bytes > p.sandbox.budget.share() {
		return p.overShare()
	}
	if !p.sandbox.await(p.sandbox.lifetime, maxWait, func() bool {
		if !p.makeRoom(bytes) {
			return false
		}
		p.fixed += bytes
		p.hold(bytes)
		return true
	}) {
		return p.noMemory()
	}
	return nil
}

// holdStep spares an instance from asking for each page. It also covers its
// small buffers, and the stacks that it keeps.
const holdStep = 1 << 20

// need is what the instance takes now.
func (in *instance) need() int {
	return in.program.overhead + in.resident + in.kernel.size() + in.variables.size + in.stackSize
}

// afford waits until the instance may take more bytes, within the call's time.
func (in *instance) afford(more int) {
	need, p := in.need()+more, in.program
	if need <= in.held {
		return
	}
	if need > p.most() {
		in.stop(p.overShare())
	}
	if !p.sandbox.await(in.ctx, in.timeout, func() bool {
		if !p.makeRoom(p.most() - in.held) {
			return false
		}
		in.setHold(min(need+holdStep, p.most()))
		return true
	}) {
		if errors.Is(in.ctx.Err(), context.Canceled) {
			in.stop(errCancelled)
		}
		in.stop(errorf(OverLimit, "the plugin ran out of time while other calls held the memory that it needs (the host's limits.memory)"))
	}
}

func (in *instance) setHold(bytes int) {
	in.program.hold(bytes - in.held)
	in.held = bytes
}

func (p *program) overShare() *Error {
	return errorf(OverLimit, "plugin %s needs more than %d bytes, with its code and snapshot (half of the host's limits.memory)", p.Name, p.sandbox.budget.share())
}

func (p *program) noMemory() *Error {
	return errorf(Busy, "other calls hold the memory that plugin %s needs (the host's limits.memory)", p.Name)
}
