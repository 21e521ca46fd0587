package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A client connects until ctx ends, and returns a function that makes one call and checks its answer.
type client struct {
	name    string
	connect func(ctx context.Context, s *contender, text string) (call func() error, err error)
}

// The clients share the machine with the server, and what they cost is taken
// from a fast server far more than from a slow one. The plain client costs
// little; the official one is the MCP SDK's.
var (
	plain    = client{"plain", connectPlain}
	official = client{"official", connectOfficial}
)

func answerTo(text string) string { return `{"text":"` + strings.ToUpper(text) + `"}` }

// connectPlain sends the official client's request, encoded once, on a connection of its own.
func connectPlain(ctx context.Context, s *contender, text string) (func() error, error) {
	const version = "2026-07-28"
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"_meta":{`+
		`"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},`+
		`"io.modelcontextprotocol/protocolVersion":%q},"name":%q,"arguments":{"text":%q}}}`, version, tool, text)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + s.token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {version}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	var encoded, answer bytes.Buffer
	if err := request.Write(&encoded); err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", request.URL.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	responses, want := bufio.NewReader(conn), []byte(`"structuredContent":`+answerTo(text))
	return func() error {
		if _, err := conn.Write(encoded.Bytes()); err != nil {
			return err
		}
		response, err := http.ReadResponse(responses, request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer.Reset()
		if _, err := io.Copy(&answer, response.Body); err != nil || bytes.Contains(answer.Bytes(), want) {
			return err
		}
		return fmt.Errorf("the answer is wrong: %.300s", &answer)
	}, nil
}

type bearer struct {
	http.Transport
	token string
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.Transport.RoundTrip(r)
}

func connectOfficial(ctx context.Context, s *contender, text string) (func() error, error) {
	transport := &bearer{token: s.token}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: s.url, HTTPClient: &http.Client{Transport: transport}}, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		_ = session.Close()
		transport.CloseIdleConnections()
	})
	want := answerTo(text)
	return func() error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"text": text}})
		if err != nil {
			return err
		}
		if got, _ := result.Content[0].(*mcp.TextContent); got.Text != want {
			return fmt.Errorf("the answer is wrong: %.300s", got.Text)
		}
		return nil
	}, nil
}
