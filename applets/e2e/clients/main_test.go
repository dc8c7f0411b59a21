//go:build clients && linux

// Package clients_test starts the real agent clients with `swarmbox up`, each
// with a throwaway home and a mock of its model's API. Start it with ./run.
package clients_test

import (
	"errors"
	"flag"
	"log"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

var update = flag.Bool("update", false, "rewrite the captures in testdata/screens")

func TestMain(m *testing.M) {
	if err := raiseLoopback(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// raiseLoopback refuses to go on where a client could reach a real service.
func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("not in a new network namespace: use applets/e2e/clients/run")
		}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
