// Command swarmbox is the whole SwarmForge handoff system in one binary: the
// helpers that agents run, the daemon, the launcher and the operator's commands.
//
// Reading the CPU limit would cost every helper call, and wake an idle daemon.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	_ "embed"
	"os"

	"swarmbox/applets"
)

//go:embed VERSION
var version string

func main() { os.Exit(applets.Main(version, os.Args)) }
