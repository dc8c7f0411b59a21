// Package sandbox holds a command, and all that it starts, to one Policy. Bubblewrap
// renders the policy on Linux, and Seatbelt on macOS.
//
// A policy lists what is open, so whatever it forgets is closed. Seatbelt has no mounts.
// So on both systems every path is the same inside as outside, and the command is given
// a home of its own, with links to the parts of the person's that are open.
package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// A Policy is all that a command may reach. Paths are absolute, and need not exist.
type Policy struct {
	Home  string            // the folder that becomes the command's home
	Files map[string]string // what is put in that home, by relative path
	Links map[string]string // links in that home, to their targets
	Rules []Rule

	Hosts  []Host
	Direct bool // the machine's whole network, with no proxy

	Path      []string
	Variables []string // as NAME=VALUE; the last of a name wins
}

// Access is what a command may do with a file, or with all that is in a folder.
type Access int

const (
	Closed Access = iota
	Read
	Write
)

// A Rule gives access to a path. The rule for the deepest path wins, and then the last.
type Rule struct {
	Path   string
	Access Access
}

// Set adds a rule for each path.
func (p *Policy) Set(access Access, paths ...string) {
	for _, path := range paths {
		// An unset variable must not stand for the current folder, or for the whole machine.
		if filepath.IsAbs(path) {
			p.Rules = append(p.Rules, Rule{filepath.Clean(path), access})
		}
	}
}

// Allow opens what the `allow` lines name.
func (p *Policy) Allow(checkout string, allow config.Allow) {
	for access, paths := range [][]string{Read: allow.Read, Write: allow.Write} {
		for _, path := range paths {
			if rest, inHome := strings.CutPrefix(path, "~"); inHome {
				path = os.Getenv("HOME") + rest
			}
			p.Set(Access(access), path)
		}
	}
	p.pass(checkout, allow.Env...)
	for _, host := range allow.Hosts {
		p.Hosts = append(p.Hosts, allowedHost(host))
	}
}

// pass hands on variables of this process. One that points into the person's checkout is
// left out: with an active venv, the check would test the person's files and not the task's.
func (p *Policy) pass(checkout string, names ...string) {
	for _, variable := range Matching(os.Environ(), names...) {
		if !strings.Contains(variable+"/", checkout+"/") && !strings.Contains(variable, checkout+":") {
			p.Variables = append(p.Variables, variable)
		}
	}
}

// Matching returns the variables that have one of the names, in which * stands for any text.
func Matching(variables []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(variables), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.ContainsFunc(names, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, name) // a bad pattern matches nothing
			return matched
		})
	})
}

// realRules returns the rules by their real paths, outermost first, without those that
// change nothing. Both renderers let the last rule that matches win.
func (p *Policy) realRules() (rules []Rule) {
	var all []Rule
	for _, rule := range p.Rules {
		if path, err := filepath.EvalSymlinks(rule.Path); err == nil {
			all = append(all, Rule{path, rule.Access})
		}
	}
	slices.SortStableFunc(all, func(a, b Rule) int { return cmp.Compare(len(a.Path), len(b.Path)) })
	for _, rule := range all {
		if accessTo(rule.Path, rules) != rule.Access {
			rules = append(rules, rule)
		}
	}
	return rules
}

func accessTo(path string, realRules []Rule) Access {
	for _, rule := range slices.Backward(realRules) {
		if project.Inside(path, rule.Path) {
			return rule.Access
		}
	}
	return Closed
}

// clear deletes from the home each folder that holds one of the Files: a client's
// login, its memory, and whatever an earlier command has put in the way.
func (p *Policy) clear() (err error) {
	for name := range p.Files {
		top, _, _ := strings.Cut(name, "/")
		err = errors.Join(err, os.RemoveAll(filepath.Join(p.Home, top)))
	}
	return err
}

// takeBack deletes the Files, which may hold a login. A client's transcript stays until its next run.
func (p *Policy) takeBack() {
	if home, err := os.OpenRoot(p.Home); err == nil {
		defer home.Close()
		for name := range p.Files {
			_ = home.Remove(name) // the command may have done so
		}
	}
}

// furnish fills the home. It goes through an os.Root, so that nothing is ever
// written through a link, into the person's own home.
func (p *Policy) furnish() error {
	if err := p.clear(); err != nil {
		return err
	}
	home, err := os.OpenRoot(p.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	for name, text := range p.Files {
		err = errors.Join(err, home.MkdirAll(filepath.Dir(name), 0o700))
		err = errors.Join(err, home.WriteFile(name, []byte(text), 0o600))
	}
	for name, target := range p.Links {
		_ = home.Remove(name) // it may lead to an earlier binary
		link(home, name, target)
	}
	for _, rule := range p.Rules {
		name, inHome := strings.CutPrefix(rule.Path, filepath.Clean(os.Getenv("HOME"))+"/")
		if inHome && rule.Access != Closed && project.Exists(rule.Path) {
			_ = home.Remove(name) // after `allow read ~/.npmrc`, the person's file replaces ours
			link(home, name, rule.Path)
		}
	}
	return err
}

// link makes a name in the home lead to target. Where the home already has a folder of
// that name, it links what the target holds.
func link(home *os.Root, name, target string) {
	_ = home.MkdirAll(filepath.Dir(name), 0o700) // fails below an earlier link, which leads there too
	_ = home.Symlink(target, name)
	if info, err := home.Lstat(name); err == nil && info.IsDir() {
		entries, _ := os.ReadDir(target)
		for _, entry := range entries {
			link(home, filepath.Join(name, entry.Name()), filepath.Join(target, entry.Name()))
		}
	}
}
