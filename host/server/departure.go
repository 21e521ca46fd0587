package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// departures ends a call's context when its HTTP client stops waiting for it.
// The host needs to know, or it would take the client's retry for a second
// write. The SDK tells it only under protocol 2026-07-28: before that it ignores
// a disconnect, and with no sessions cannot match a cancellation to its call.
type departures struct {
	mu      sync.Mutex
	waiting map[callID][]*exchange
}

// A callID names a call, unless several clients share a token.
type callID struct {
	token   string
	request jsonrpc.ID
}

// An exchange is one HTTP request.
type exchange struct {
	ctx    context.Context
	cancel context.CancelFunc
	id     callID
	// body is kept if it is short enough to be a cancellation.
	body bytes.Buffer
}

func exchangeOf(token *auth.TokenInfo) *exchange {
	e, _ := token.Extra["exchange"].(*exchange)
	return e
}

// watch goes between authentication and the SDK's handler.
func (d *departures) watch(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := auth.TokenInfoFromContext(r.Context())
		e := &exchange{id: callID{token: token.UserID}}
		e.ctx, e.cancel = context.WithCancel(r.Context())
		token.Extra["exchange"] = e
		defer d.forget(e)
		if r.ContentLength <= 4<<10 {
			r.Body = io.NopCloser(io.TeeReader(r.Body, &e.body))
		}
		next.ServeHTTP(w, r)
	})
}

// note sees each message that the SDK has read. Handlers are shown no ids, and
// a notification may be dropped along with its session before it reaches one.
func (d *departures) note(ctx context.Context, request mcp.StreamableHTTPRequestSummary) {
	switch e := exchangeOf(auth.TokenInfoFromContext(ctx)); request.Method {
	case "notifications/cancelled":
		d.cancel(e)
	case "tools/call":
		d.mu.Lock()
		defer d.mu.Unlock()
		e.id.request = request.RequestID
		d.waiting[e.id] = append(d.waiting[e.id], e)
	}
}

func (d *departures) forget(e *exchange) {
	e.cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	if others := slices.DeleteFunc(d.waiting[e.id], func(other *exchange) bool { return other == e }); len(others) > 0 {
		d.waiting[e.id] = others
	} else {
		delete(d.waiting, e.id)
	}
}

// apply gives each call its exchange's context.
func (*departures) apply(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			e := exchangeOf(call.Extra.TokenInfo)
			// The SDK shows no id of a batch, so its calls could not be cancelled.
			if !e.id.request.IsValid() {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "send each call in a request of its own, not in a batch"}
			}
			ctx = e.ctx
		}
		return next(ctx, method, request)
	}
}

// cancel ends every call that a cancellation could mean. A wrong one fails if it
// has written nothing, and otherwise has its next repeat answered with its result.
func (d *departures) cancel(notice *exchange) {
	var message struct{ Params mcp.CancelledParams }
	if json.Unmarshal(notice.body.Bytes(), &message) != nil {
		return
	}
	id, _ := jsonrpc.MakeID(message.Params.RequestID)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.waiting[callID{notice.id.token, id}] {
		e.cancel()
	}
}
