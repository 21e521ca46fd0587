// Package wire is the gRPC contract of extensions, as both ends use it.
package wire

//go:generate go run -C generate .

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

// Handshake tells an extension that a host of this version started it.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "TOOLGATE_EXTENSION", MagicCookieValue: "v1"}

// Name is the contract's key among go-plugin's plugins.
const Name = "extension"

// Plugins offers server, which is nil in the host.
func Plugins(server ExtensionServer) plugin.PluginSet {
	return plugin.PluginSet{Name: &contract{server: server}}
}

type contract struct {
	plugin.NetRPCUnsupportedPlugin
	server ExtensionServer
}

func (c *contract) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	RegisterExtensionServer(s, c.server)
	return nil
}

func (*contract) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, connection *grpc.ClientConn) (any, error) {
	return NewExtensionClient(connection), nil
}
