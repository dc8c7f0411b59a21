package sandbox

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
)

// emptyFile, in the home, covers a closed file. npm would warn of /dev/null in the place of its settings.
const emptyFile = ".empty"

// filterFile, in the home, holds noTyping. It is written anew just before bubblewrap reads it.
const filterFile = ".seccomp"

// bubblewrap returns the options that hold a command to the policy on Linux.
func (p *Policy) bubblewrap() []string {
	args := strings.Fields("--unshare-all --die-with-parent --cap-drop ALL --tmpfs /tmp --tmpfs /var/tmp")
	if p.Direct {
		args = append(args, "--share-net")
	}
	rules := p.realRules()
	for _, rule := range rules {
		info, err := os.Stat(rule.Path)
		switch {
		case rule.Access == Write:
			args = append(args, "--bind", rule.Path, rule.Path)
		case rule.Access == Read:
			args = append(args, "--ro-bind", rule.Path, rule.Path)
		case err == nil && info.IsDir():
			args = append(args, "--tmpfs", rule.Path)
		default:
			args = append(args, "--ro-bind", filepath.Join(p.Home, emptyFile), rule.Path)
		}
	}
	// Only real paths are mounted, so the links that lead to them are made again:
	// /bin to usr/bin, or a version manager's `current` to a version.
	made := map[string]bool{}
	for _, rule := range p.Rules {
		for _, link := range linksOnTheWay(rule.Path) {
			if rule.Access != Closed && accessTo(link, rules) == Closed && !made[link] {
				made[link] = true
				target, _ := os.Readlink(link)
				args = append(args, "--symlink", target, link)
			}
		}
	}
	return append(args, "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/")
}

// linksOnTheWay returns the real path of each link that is followed to reach a path.
func linksOnTheWay(path string) (links []string) {
	if _, err := os.Stat(path); err != nil {
		return nil // also for a loop of links
	}
	at := "/"
	for name := range strings.SplitSeq(path, "/") {
		next := filepath.Join(at, name)
		if target, err := os.Readlink(next); err == nil {
			if !filepath.IsAbs(target) {
				target = at + "/" + target
			}
			links = append(append(links, next), linksOnTheWay(target)...)
			next = resolve(next)
		}
		at = next
	}
	return links
}

// resolve follows the links in a path, if it exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// noTyping is a seccomp filter that refuses TIOCSTI, with which a command could put keys into the
// person's terminal, for their shell to run later. A new session would too, but also end job control.
func noTyping() string {
	const load, equals, verdict = 0x20, 0x15, 0x06
	filter, _ := binary.Append(nil, binary.NativeEndian, []struct {
		Code      uint16
		Then, Not uint8 // how many steps to skip
		Value     uint32
	}{
		// The call's number: ioctl on amd64, arm64, their 32-bit forms, and x32.
		{load, 0, 0, 0}, {equals, 3, 0, 16}, {equals, 2, 0, 29}, {equals, 1, 0, 54}, {equals, 0, 3, 0x40000202},
		{load, 0, 0, 24}, {equals, 0, 1, 0x5412}, // its second argument
		{verdict, 0, 0, 0x50001}, {verdict, 0, 0, 0x7fff0000}, // EPERM, or else go on
	})
	return string(filter)
}
