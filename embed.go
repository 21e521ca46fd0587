// Package toolgate carries the guest SDK's source, so that the binary can build
// plugins offline. To embed Toolgate in a program, import package host.
package toolgate

import "embed"

// SDK holds the folder sdk.
//
//go:embed sdk
var SDK embed.FS
