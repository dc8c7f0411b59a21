package pane

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	getModes         = unix.TCGETS
	setModesAndFlush = unix.TCSETSF
	countInput       = unix.TIOCINQ
)

type procStat struct {
	sleeping                  bool
	parent, group, frontGroup int
}

func readStat(pid int) (procStat, error) {
	// The name in brackets may hold anything, brackets too.
	text := readProc(pid, "stat")
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) < 6 {
		return procStat{}, errors.New("its process is not in /proc")
	}
	stat := procStat{sleeping: fields[0] == "S"}
	stat.parent, _ = strconv.Atoi(fields[1])
	stat.group, _ = strconv.Atoi(fields[2])
	stat.frontGroup, _ = strconv.Atoi(fields[5])
	return stat, nil
}

// everyProcess returns those that can be read, by pid.
func everyProcess() map[int]procStat {
	all := map[int]procStat{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if stat, err := readStat(pid); err == nil {
				all[pid] = stat
			}
		}
	}
	return all
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProc returns a process's file, or "" if the process is gone.
func readProc(pid int, name string) string {
	text, _ := os.ReadFile(procPath(pid, name))
	return string(text)
}
