package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/extend"
	"github.com/toolgate/toolgate/host/internal/ledger"
)

// openExtensions starts no process: each starts when it is first needed.
func (v *Version) openExtensions() {
	v.extensions, v.Secrets.Extensions = map[string]*extend.Supervisor{}, map[string]extension.Secrets{}
	for name, program := range v.Workspace.Extensions {
		v.extensions[name] = extend.Supervise(program, v.Secrets, v.Log)
		v.Secrets.Extensions[name] = v.extensions[name].Secret
	}
}

func (v *Version) openFeeds() error {
	v.feeds = map[string]*ledger.Feed{}
	for _, name := range v.Workspace.Settings.Sinks {
		e := v.extensions[name]
		v.feeds[name] = ledger.NewFeed(v.Store, name, e.Deliver, extend.StartTimeout+e.Patience(), v.Log)
	}
	for name, sink := range v.options.Sinks {
		if name == "" || sink == nil || v.extensions[name] != nil {
			return fmt.Errorf("the sink %q needs a function, and a name that no extension in the settings has", name)
		}
		v.feeds[name] = ledger.NewFeed(v.Store, name, sink, extend.DefaultTimeout, v.Log)
	}
	// Records that went to another address than the active one would count as delivered.
	for _, feed := range v.feeds {
		feed.Paused = func() bool { return !v.InForce() }
	}
	return nil
}

// Backlogs counts the records that each sink lacks, where the store can say.
func (v *Version) Backlogs() map[string]int64 {
	backlogs := map[string]int64{}
	for name, feed := range v.feeds {
		if behind, err := feed.Behind(); err == nil {
			backlogs[name] = behind
		}
	}
	return backlogs
}

// An ExtensionStatus is how one extension in the settings is doing.
type ExtensionStatus struct {
	Name string
	// Kinds are what the settings use it as.
	Kinds []extend.Kind
	// Err is nil if it works.
	Err error
	// Behind counts the records that a sink does not have yet.
	Behind int64
	// Untried marks a sink that was given nothing: there was no record, another process has its turn, or this version is not in force.
	Untried bool
}

// CheckExtensions starts each extension, reads a provider's secrets, and gives a sink its next batch. It returns them by name.
func (v *Version) CheckExtensions(ctx context.Context) []ExtensionStatus {
	statuses := make([]ExtensionStatus, len(v.extensions))
	var checks sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(v.extensions)) {
		checks.Go(func() { statuses[i] = v.checkExtension(ctx, v.extensions[name]) })
	}
	checks.Wait()
	return statuses
}

func (v *Version) checkExtension(ctx context.Context, e *extend.Supervisor) ExtensionStatus {
	status := ExtensionStatus{Name: e.Name, Kinds: e.Kinds, Err: e.Check(ctx)}
	for _, name := range slices.Sorted(maps.Keys(v.Secrets.Declared)) {
		if status.Err == nil && v.Secrets.Declared[name].Extension == e.Name {
			_, status.Err = v.Secrets.Get(ctx, name)
		}
	}
	if feed := v.feeds[e.Name]; feed != nil {
		if status.Err == nil {
			_, status.Err = feed.Step(ctx)
		}
		behind, err := feed.Behind()
		status.Untried = !feed.Tried()
		status.Behind, status.Err = behind, errors.Join(status.Err, err)
	}
	return status
}
