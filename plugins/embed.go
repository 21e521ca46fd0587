// Package plugins carries the source of the plugins that "toolgate init" installs.
package plugins

import "embed"

// Source has a folder for each plugin.
//
//go:embed calculator country files github incident inventory notify
var Source embed.FS
