package node

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

const (
	lookEvery = 100 * time.Millisecond
	// quiet outlasts the steps in which editors and checkouts replace files.
	quiet = 500 * time.Millisecond
)

var errUnsettled = errors.New("the files are being written")

// Watch reloads whenever the files have changed and no program is still at them, until ctx ends.
func (n *Node) Watch(ctx context.Context, report func(from, to string, err error)) {
	stamp := func() workspace.Stamps {
		return workspace.Stamp(n.dir, append(n.Current().Workspace.Named(), n.options.Candidates))
	}
	// A file may have been saved since the start. But files that the start did not make active were not.
	var handled workspace.Stamps
	if !n.Current().InForce() && !n.Rehearses() {
		handled = stamp()
	}
	for last, since := stamp(), time.Now(); pause(ctx, lookEvery); {
		now := stamp()
		if !maps.Equal(now, last) {
			last, since = now, time.Now()
		}
		if maps.Equal(now, handled) || time.Since(since) < quiet || now.Unfinished(n.dir) {
			continue
		}
		from, to, err := n.reload(ctx, func() (*workspace.Workspace, error) {
			w, err := n.loadForward()
			if !maps.Equal(now, stamp()) || err == nil && workspace.Stamp(n.dir, w.Named()).Unfinished(n.dir) {
				return nil, errUnsettled
			}
			return w, err
		})
		if errors.Is(err, errUnsettled) {
			continue
		}
		// The store's failure is not the files', which are tried again.
		if _, failed := errors.AsType[*store.Error](err); failed || errors.Is(err, rollout.ErrOvertaken) {
			since = time.Now()
		} else {
			handled = now
		}
		if ctx.Err() == nil && (err != nil || from != to) {
			report(from, to, err)
		}
	}
}
