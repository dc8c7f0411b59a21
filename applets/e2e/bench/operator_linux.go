package main

import (
	"fmt"
	"strings"
	"time"
)

func operatorBenchmarks() (all []benchmark) {
	for _, roles := range []int{6, 60} {
		for _, up := range []string{"up", "up --headless"} {
			start := func() (*swarm, time.Duration) {
				s := newSwarm(layout{roles: roles, bare: true})
				return s, s.run("swarmbox", strings.Fields(up)...)
			}
			all = append(all, benchmark{fmt.Sprintf("the first %s, %d roles", up, roles), 3, nil, func() row {
				return row{ours: func() time.Duration {
					s, took := start()
					s.run("swarmbox", "down")
					return took
				}}
			}}, benchmark{fmt.Sprintf("down after %s, %d roles", up, roles), 3, nil, func() row {
				return row{ours: func() time.Duration {
					s, _ := start()
					return s.run("swarmbox", "down")
				}}
			}})
		}
	}
	return all
}
