package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tetratelabs/wazero"
)

// serveBaseline serves a module with the official MCP SDK and extism/go-sdk,
// with a timeout and with no policy, capability or ledger. Each call gets a new
// instance, or if shared is set one that earlier calls have used.
func serveBaseline(ctx context.Context, module string, shared bool) error {
	compiled, err := extism.NewCompiledPlugin(ctx,
		extism.Manifest{Wasm: []extism.Wasm{extism.WasmFile{Path: module}}, Timeout: 10_000},
		extism.PluginConfig{EnableWasi: true, RuntimeConfig: wazero.NewRuntimeConfig()}, nil)
	if err != nil {
		return err
	}
	call := func(ctx context.Context, input []byte) ([]byte, error) {
		instance, err := compiled.Instance(ctx, extism.PluginInstanceConfig{})
		if err != nil {
			return nil, err
		}
		_, output, err := instance.CallWithContext(ctx, tool, input)
		return output, errors.Join(err, instance.Close(ctx))
	}
	if shared {
		if call, err = pooled(ctx, compiled); err != nil {
			return err
		}
	}

	tools := mcp.NewServer(&mcp.Implementation{Name: "baseline", Version: "1"}, nil)
	tools.AddTool(&mcp.Tool{Name: tool, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			output, err := call(ctx, request.Params.Arguments)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(output)}}, StructuredContent: json.RawMessage(output)}, err
		})
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "url=http://%s/mcp\n", listener.Addr())
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	return (&http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}

// pooled keeps an instance for each core.
func pooled(ctx context.Context, compiled *extism.CompiledPlugin) (func(context.Context, []byte) ([]byte, error), error) {
	pool := make(chan *extism.Plugin, runtime.GOMAXPROCS(0))
	for range cap(pool) {
		instance, err := compiled.Instance(ctx, extism.PluginInstanceConfig{})
		if err != nil {
			return nil, err
		}
		pool <- instance
	}
	return func(ctx context.Context, input []byte) ([]byte, error) {
		instance := <-pool
		defer func() { pool <- instance }()
		_, output, err := instance.CallWithContext(ctx, tool, input)
		return output, err
	}, nil
}
