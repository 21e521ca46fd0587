// Command toolgate is a tool host for AI agents.
package main

import (
	"os"

	"github.com/toolgate/toolgate/host/cli"
)

func main() { os.Exit(cli.Main()) }
