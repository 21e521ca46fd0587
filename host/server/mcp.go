// Package server serves a host over MCP, on stdio and on Streamable HTTP.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/tracing"
)

// metaPrefix starts Toolgate's keys in _meta.
const metaPrefix = "toolgate/"

// release is set by "make dist".
var release string

// Version is this binary's release, or else its module version.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, build.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

// Stdio serves one caller until in ends.
func Stdio(ctx context.Context, h *host.Host, n *node.Node, caller api.Caller, in io.ReadCloser, out io.WriteCloser) error {
	server := newMCP(h, n, func(mcp.Request) (api.Caller, bool) { return caller, true })
	err := server.Run(ctx, &mcp.IOTransport{Reader: in, Writer: out})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil //nolint:nilerr // Both are how a client says that it is done.
	}
	return err
}

// newMCP answers the tool methods itself and registers no tool with the SDK,
// because each caller has a list of their own, and an unknown tool is a result to record.
func newMCP(h *host.Host, n *node.Node, callerOf func(mcp.Request) (caller api.Caller, checked bool)) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "toolgate", Version: Version()}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})
	announceVersions(n, server)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
			defer func() {
				if cause := recover(); cause != nil {
					n.Log.Error("a request panicked", "method", method, "stack", string(debug.Stack()))
					result, err = nil, internalError("the host failed, and whether the call ran is unknown")
				}
			}()
			growStack()
			switch request := request.(type) {
			case *mcp.CallToolRequest:
				proposal, err := proposalOf(request.Params)
				if err == nil && request.Extra != nil {
					err = keyFrom(request.Extra.Header, &proposal)
				}
				if err != nil {
					return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
				}
				if token := request.Params.GetProgressToken(); token != nil {
					proposal.OnProgress = func(p api.Progress) {
						// The call does not depend on whether anyone hears this.
						_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: p.Progress, Total: p.Total, Message: p.Message})
					}
				}
				caller, checked := callerOf(request)
				if !checked {
					return toolResult(unchecked(n)), nil
				}
				return toolResult(h.Call(tracing.Continue(ctx, traceparentOf(request)), caller, proposal)), nil
			case *mcp.ListToolsRequest:
				caller, checked := callerOf(request)
				if !checked {
					return nil, internalError(cannotCheck)
				}
				tools, err := h.Tools(ctx, caller)
				if err != nil {
					n.Log.Warn("tools could not be listed", "error", err)
					return nil, internalError("the host cannot list the tools at the moment; try again later")
				}
				return toolList(tools), nil
			}
			return next(ctx, method, request)
		}
	})
	return server
}

func internalError(message string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message}
}

func traceparentOf(request *mcp.CallToolRequest) string {
	given, _ := request.Params.Meta["traceparent"].(string)
	if given == "" && request.Extra != nil {
		return request.Extra.Header.Get("Traceparent")
	}
	return given
}

func proposalOf(params *mcp.CallToolParamsRaw) (api.Proposal, error) {
	p := api.Proposal{Tool: params.Name, Input: params.Arguments}
	for key, value := range params.Meta {
		name, ours := strings.CutPrefix(key, metaPrefix)
		if !ours {
			continue
		}
		// Passing over a dry_run or a key that is misspelt or mistyped would run what should not run.
		var understood bool
		if text := map[string]*string{
			"idempotency_key": &p.IdempotencyKey, "id": &p.ID, "run_id": &p.RunID, "model": &p.Model, "rationale": &p.Rationale,
		}[name]; text != nil {
			*text, understood = value.(string)
		} else if name == "dry_run" {
			p.DryRun, understood = value.(bool)
		}
		if !understood {
			return p, fmt.Errorf("_meta key %.100q is unknown, or its value has the wrong type", key)
		}
	}
	return p, nil
}

func toolList(tools []api.Tool) *mcp.ListToolsResult {
	list := &mcp.ListToolsResult{Tools: make([]*mcp.Tool, len(tools)), CacheScope: "private"}
	for i, tool := range tools {
		list.Tools[i] = &mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Input, Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint:    tool.Effect == api.Read,
			DestructiveHint: new(tool.Effect == api.Destructive),
			OpenWorldHint:   new(tool.Egress),
		}}
		// Clients before 2026-07-28 refuse the whole list over any other output schema.
		var schema struct{ Type any }
		if json.Unmarshal(tool.Output, &schema) == nil && schema.Type == "object" {
			list.Tools[i].OutputSchema = tool.Output
		}
	}
	return list
}
