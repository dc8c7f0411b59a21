package main

import (
	"testing"

	"swarmbox/applets/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
