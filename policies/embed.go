// Package policies carries the policies, tests and facts that "toolgate init" installs.
package policies

import "embed"

// Starter has the files of a workspace's policies folder.
//
//go:embed *.cedar *_test.yaml entities.json
var Starter embed.FS
