// Standin plays an agent client for tests and benchmarks. It draws a prompt as
// Codex does, takes bracketed pastes, and appends each submitted line to a file.
//
//	standin [-plain] [-clock] [-starved] [-load FILE] LOG
//
// Submitting "/busy" or "/dialog" enters that state, and Ctrl-G leaves it. Any
// other key in the dialog is logged as "ANSWERED". Ctrl-A moves the cursor to
// the start of the draft, Ctrl-U clears it, and Ctrl-C exits.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type client struct {
	plain, clock, starved bool
	log                   *os.File

	state   string // "", "/busy" or "/dialog"
	draft   []rune
	cursor  int
	pasting bool
}

func main() {
	var c client
	flag.BoolVar(&c.plain, "plain", false, "draw only a sign, as an unknown line editor would")
	flag.BoolVar(&c.clock, "clock", false, "repaint a clock ten times a second")
	flag.BoolVar(&c.starved, "starved", false, "take the first Enter for a space at the end of the draft")
	load := flag.String("load", "", "stay in line mode, not reading, until this `file` exists")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: standin [-plain] [-clock] [-starved] [-load FILE] LOG")
	}
	var err error
	if c.log, err = os.OpenFile(flag.Arg(0), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		log.Fatal(err)
	}
	for *load != "" {
		if _, err := os.Stat(*load); err == nil {
			break
		}
		unix.Poll(nil, 10) // as a runtime's event loop waits
	}
	stty := exec.Command("stty", "raw", "-echo")
	stty.Stdin = os.Stdin
	if err := stty.Run(); err != nil {
		log.Fatal(err)
	}
	fmt.Print("\x1b[?2004h")

	keys := make(chan string, 4096)
	go readKeys(keys)
	var ticks <-chan time.Time
	if c.clock {
		ticks = time.Tick(100 * time.Millisecond)
	}
	for {
		if len(keys) == 0 {
			c.draw()
		}
		select {
		case key, open := <-keys:
			if !open || key == "\x03" {
				return
			}
			c.press(key)
		case <-ticks:
		}
	}
}

// readKeys sends each character, or a whole escape sequence up to its "~".
func readKeys(keys chan<- string) {
	defer close(keys)
	for in := bufio.NewReader(os.Stdin); ; {
		r, _, err := in.ReadRune()
		if err != nil {
			return
		}
		key := string(r)
		if r == '\x1b' {
			rest, _ := in.ReadString('~')
			key += rest
		}
		keys <- key
	}
}

func (c *client) press(key string) {
	switch {
	case key == "\a":
		c.state = ""
	case c.state == "/dialog":
		fmt.Fprintln(c.log, "ANSWERED")
		c.state = ""
	case key == "\x1b[200~", key == "\x1b[201~":
		c.pasting = key == "\x1b[200~"
	case key == "\r" && c.starved:
		c.starved = false
		c.press(" ")
	case (key == "\r" || key == "\n") && !c.pasting:
		if line := strings.TrimSpace(string(c.draft)); line == "/busy" || line == "/dialog" {
			c.state = line
		} else {
			fmt.Fprintln(c.log, line)
		}
		c.draft, c.cursor = nil, 0
	case key == "\x01":
		c.cursor = 0
	case key == "\x15":
		c.draft, c.cursor = nil, 0
	case key == "\x7f" && c.cursor > 0:
		c.cursor--
		c.draft = slices.Delete(c.draft, c.cursor, c.cursor+1)
	case key[0] >= ' ' && key != "\x7f":
		c.draft = slices.Insert(c.draft, c.cursor, []rune(key)[0])
		c.cursor++
	}
}

func (c *client) draw() {
	if c.state == "/dialog" {
		fmt.Print("\x1b[H\x1b[JRun this command?\r\n› 1. Yes\r\n  2. No\r\nPress enter to confirm")
		return
	}
	rule, hint, header, footer := strings.Repeat("─", 20)+"\r\n", "", "stand-in", ""
	if c.plain {
		rule = ""
	} else if len(c.draft) == 0 {
		hint = "\x1b[2mAsk anything\x1b[m"
	}
	if c.clock {
		header += time.Now().Format(" 15:04:05.0")
		footer = fmt.Sprint("tick ", time.Now().UnixMilli())
	}
	if c.state == "/busy" {
		footer += " esc to interrupt"
	}
	// The terminal wraps the draft, and remembers where the cursor belongs.
	fmt.Printf("\x1b[H\x1b[J%s\r\n%s› %s\x1b7%s%s\r\n%s%s\x1b8",
		header, rule, string(c.draft[:c.cursor]), string(c.draft[c.cursor:]), hint, rule, footer)
}
