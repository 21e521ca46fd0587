package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// A call is the host's side of one job. It holds the worker to the job's limits
// once more, since a guest that has taken the worker over is under none.
type call struct {
	lane    *lane
	limits  sandbox.Limits
	effects sandbox.Effects
	// stuck fires when the worker has kept the host waiting too long.
	stuck *time.Timer

	// running is nil until the guest begins, and ends with its time.
	running context.Context
	// stopped is why the guest was told to stop.
	stopped error
	logged  int
}

// follow sends a job, and serves the worker until it has an outcome. After a fault, the lane cannot be used again.
func (c *call) follow(ctx context.Context, j job) (_ *outcome, fault error) {
	if err := c.lane.send(order{Job: &j}); err != nil {
		return nil, err
	}
	cancelled := make(chan error, 1)
	keep := context.AfterFunc(ctx, func() { cancelled <- c.lane.send(order{Cancel: true}) })
	defer func() {
		// Sent any later, it could reach the lane's next job.
		if !keep() && fault == nil {
			fault = <-cancelled
		}
	}()
	for fault == nil {
		var r report
		if err := c.lane.receive(&r); err != nil {
			return nil, err
		}
		switch {
		case !c.allows(j, &r):
			return nil, fmt.Errorf("%w with a message out of turn or out of bounds", errRogue)
		case r.Done != nil:
			return r.Done, nil
		case r.Began:
			running, end := context.WithTimeout(ctx, c.limits.Timeout)
			defer end()
			c.running = running
			c.stuck.Reset(c.limits.Timeout + patience)
		case r.Log != nil:
			c.logged += len(r.Log.Text)
			c.effects.Log(min(max(r.Log.Level, slog.LevelDebug), slog.LevelError), r.Log.Text)
		default:
			fault = c.lane.send(order{Reply: c.answer(&r)})
		}
	}
	return nil, fault
}

// allows reports whether the sandbox, left alone, could send this now.
func (c *call) allows(j job, r *report) bool {
	switch began := c.running != nil; {
	case r.Done != nil && r.Done.Error != nil:
		// Busy would tell the caller that nothing has happened.
		return r.Done.Error.Valid() && (!began || r.Done.Error.Kind != sandbox.Busy)
	case r.Done != nil:
		return (began || j.Export == "") && len(r.Done.Output) <= c.limits.Output
	case r.Began:
		return !began && j.Export != ""
	case r.Log != nil:
		return began && r.Log.Text != "" && c.logged+len(r.Log.Text) <= sandbox.MaxLogged
	case !began || c.stopped != nil:
		return false
	case r.HTTP != nil:
		return r.HTTP.Valid()
	case r.File != nil:
		return r.File.Valid()
	case r.Query != nil:
		return r.Query.Valid()
	case r.Capability || r.Progress != nil:
		return r.State == nil && len(r.Progress) <= sandbox.MaxProgress
	}
	return r.State != nil && r.State.Valid()
}

// answer performs an effect. Its error stays here, and the worker learns only that there was one.
func (c *call) answer(r *report) *reply {
	var answer reply
	c.stuck.Stop()
	switch c.stopped = c.limits.Due(c.running); {
	case c.stopped != nil:
	case r.HTTP != nil:
		answer.HTTP, c.stopped = c.effects.HTTP(c.running, *r.HTTP)
	case r.File != nil:
		answer.File, c.stopped = c.effects.File(c.running, *r.File)
	case r.Query != nil:
		answer.Data, c.stopped = c.effects.Query(c.running, *r.Query)
	case r.Capability:
		answer.Data, c.stopped = c.effects.Capability(c.running)
	case r.Progress != nil:
		c.stopped = c.effects.Progress(c.running, r.Progress)
	default:
		answer.Data, c.stopped = c.effects.State(c.running, *r.State)
	}
	deadline, _ := c.running.Deadline()
	c.stuck.Reset(max(time.Until(deadline), 0) + patience)
	if c.stopped = cmp.Or(c.stopped, c.limits.Due(c.running)); c.stopped != nil {
		return &reply{Refused: true}
	}
	return &answer
}
