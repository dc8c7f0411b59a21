package main

import (
	"testing"

	"swarmbox/testdata/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
