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
func (n *Node) openExtensions() {
	n.extensions, n.Secrets.Extensions = map[string]*extend.Supervisor{}, map[string]extension.Secrets{}
	for name, program := range n.Workspace.Extensions {
		n.extensions[name] = extend.Supervise(program, n.Secrets, n.Log)
		n.Secrets.Extensions[name] = n.extensions[name].Secret
	}
}

func (n *Node) closeExtensions() {
	for _, e := range n.extensions {
		e.Close()
	}
}

func (n *Node) openFeeds(own map[string]extension.Sink) error {
	n.feeds = map[string]*ledger.Feed{}
	for _, name := range n.Workspace.Settings.Sinks {
		e := n.extensions[name]
		n.feeds[name] = ledger.NewFeed(n.Store, name, e.Deliver, extend.StartTimeout+e.Patience(), n.Log)
	}
	for name, sink := range own {
		if name == "" || sink == nil || n.extensions[name] != nil {
			return fmt.Errorf("the sink %q needs a function, and a name that no extension in the settings has", name)
		}
		n.feeds[name] = ledger.NewFeed(n.Store, name, sink, extend.DefaultTimeout, n.Log)
	}
	return nil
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
	// Untried marks a sink that was given nothing: there was no record, or another process has its turn.
	Untried bool
}

// CheckExtensions starts each extension, reads a provider's secrets, and gives a sink its next batch. It returns them by name.
func (n *Node) CheckExtensions(ctx context.Context) []ExtensionStatus {
	statuses := make([]ExtensionStatus, len(n.extensions))
	var checks sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(n.extensions)) {
		checks.Go(func() { statuses[i] = n.checkExtension(ctx, n.extensions[name]) })
	}
	checks.Wait()
	return statuses
}

func (n *Node) checkExtension(ctx context.Context, e *extend.Supervisor) ExtensionStatus {
	status := ExtensionStatus{Name: e.Name, Kinds: e.Kinds, Err: e.Check(ctx)}
	for _, name := range slices.Sorted(maps.Keys(n.Secrets.Declared)) {
		if status.Err == nil && n.Secrets.Declared[name].Extension == e.Name {
			_, status.Err = n.Secrets.Get(ctx, name)
		}
	}
	if feed := n.feeds[e.Name]; feed != nil {
		if status.Err == nil {
			_, status.Err = feed.Step(ctx)
		}
		behind, err := feed.Behind()
		status.Untried = !feed.Tried()
		status.Behind, status.Err = behind, errors.Join(status.Err, err)
	}
	return status
}
