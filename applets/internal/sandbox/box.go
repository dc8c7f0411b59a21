package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"swarmbox/applets/internal/cli"
)

// EnterName is the applet that runs first in each sandbox.
const EnterName = "enter-sandbox"

// proxyPort is the proxy's, on a loopback of the sandbox's own. Linux hands out no port this high.
const proxyPort = "61080"

// ErrNotStarted says that the command never ran, so its exit status is the sandbox's own.
var ErrNotStarted = errors.New("the sandbox did not start")

// A box is the outside of one command's sandbox.
type box struct {
	Policy
	proxy *proxy
}

// Run changes a command so that it is held to the policy, with the policy's variables and then its
// own, and has run start it and wait for it. refusals names the hosts that it was refused, or is "".
// That sentence also ends its stderr. A nil policy holds nothing.
func (p *Policy) Run(cmd *exec.Cmd, run func() error) (refusals string, err error) {
	if p == nil {
		return "", run()
	}
	self, err := cli.Self()
	if err := errors.Join(err, cmd.Err, os.MkdirAll(p.Home, 0o700)); err != nil {
		return "", err
	}
	b := box{*p, newProxy(p.Hosts)}
	defer b.proxy.stop()
	defer b.takeBack()
	if err := b.furnish(); err != nil {
		return "", err
	}
	b.Rules = slices.Clone(b.Rules)
	b.Set(Read, self, cmd.Path)
	b.Set(Write, b.Home)
	render := b.onLinux
	if runtime.GOOS == "darwin" {
		render = b.onMac
	}
	wrapper, ports, err := render()
	if err != nil {
		return "", err
	}
	outer, inner, err := socketPair()
	if err != nil {
		return "", err
	}
	entered := make(chan bool)
	go func() { entered <- b.serveListeners(outer, ports) }()

	cmd.ExtraFiles = append(cmd.ExtraFiles, inner)
	enter := []string{self, EnterName, strconv.Itoa(2 + len(cmd.ExtraFiles)), strings.Join(ports, " "), cmd.Path}
	cmd.Path, cmd.Args = wrapper[0], slices.Concat(wrapper, enter, cmd.Args)
	cmd.Env = slices.Concat(b.Variables, cmd.Env)
	err = run()
	inner.Close()
	if !<-entered && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		err = ErrNotStarted
	}
	if refusals = b.proxy.refusals(); refusals != "" {
		fmt.Fprintln(cmd.Stderr, refusals)
	}
	return refusals, err
}

// onLinux returns the command that makes the sandbox, and the ports on which to listen in it.
func (b *box) onLinux() (wrapper, ports []string, err error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, nil, fmt.Errorf("%w: install the package bubblewrap, or write `confine off`", ErrNotStarted)
	}
	if !b.Direct {
		ports = append([]string{proxyPort}, loopbackPorts(b.Hosts)...)
	}
	b.pointAt("/tmp", proxyPort)
	// If bubblewrap obeyed TERM, the command would be killed with no time to finish a write.
	shell := []string{"/bin/sh", "-c", `trap "" TERM; exec "$@" 9<"$0"`, b.Home + "/" + filterFile}
	return slices.Concat(shell, []string{bwrap, "--seccomp", "9"}, b.bubblewrap(), []string{"--"}), ports, nil
}

// onMac is onLinux for a system where the sandbox shares the machine's loopback and /tmp.
func (b *box) onMac() (wrapper, ports []string, err error) {
	temp, err := os.MkdirTemp("/tmp", "swarmbox-")
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(b.proxy.ctx, func() { os.RemoveAll(temp) })
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	b.proxy.serve(listener, proxyPort)
	b.Set(Write, temp)
	// Without these, Codex asks the Keychain for certificates, and Claude Code and zsh write to /tmp itself.
	defaults := []string{"SSL_CERT_FILE=/etc/ssl/cert.pem", "CLAUDE_CODE_TMPDIR=" + temp, "TMPPREFIX=" + temp + "/zsh"}
	b.Variables = append(defaults, b.Variables...)
	b.pointAt(temp, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return []string{"/usr/bin/sandbox-exec", "-p", b.seatbelt()}, nil, nil
}

// pointAt adds the variables that lead programs to their home, temporary folder and proxy.
func (p *Policy) pointAt(temp, port string) {
	own := []string{"HOME=" + p.Home, "XDG_CONFIG_HOME=" + p.Home + "/.config", "TMPDIR=" + temp,
		"PATH=" + strings.Join(p.Path, ":")}
	// The JVM reads none of these variables, and Maven needs telling to ask the JVM.
	java := `JAVA_TOOL_OPTIONS=-Djava.net.preferIPv4Stack=true -Duser.home="` + p.Home + `" -Djava.io.tmpdir=` + temp
	if p.Direct {
		own = append(own, Matching(os.Environ(), "HTTP*_PROXY", "http*_proxy", "NO_PROXY", "no_proxy")...)
	} else {
		for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTPS_PROXY"} {
			own = append(own, name+"=http://127.0.0.1:"+port)
		}
		own = append(own, "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1")
		java += " -Dhttp.proxyHost=127.0.0.1 -Dhttps.proxyHost=127.0.0.1 -Dhttp.proxyPort=" + port +
			" -Dhttps.proxyPort=" + port + " -Daether.connector.http.useSystemProperties=true"
	}
	// Node 22 would warn of that variable at each start, which fails a test that expects an empty stderr.
	p.Variables = slices.Concat([]string{java, "NODE_USE_ENV_PROXY=1", "NODE_NO_WARNINGS=1"}, p.Variables, own)
}

func socketPair() (outer int, inner *os.File, err error) {
	syscall.ForkLock.RLock() // another worker's command must not inherit the pair
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return pair[0], os.NewFile(uintptr(pair[1]), ""), nil
}

// serveListeners waits for the sockets that Enter sends, and reports whether it came that far. They
// belong to the sandbox's loopback, yet are served from out here, so no relay has to stay inside.
func (b *box) serveListeners(socket int, ports []string) (entered bool) {
	defer syscall.Close(socket)
	control := make([]byte, syscall.CmsgSpace(4*len(ports)))
	flags := map[string]int{"linux": 0x40000000}[runtime.GOOS] // MSG_CMSG_CLOEXEC, which macOS lacks
	n, length, _, _, _ := syscall.Recvmsg(socket, make([]byte, 1), control, flags)
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for i, descriptor := range descriptors {
			file := os.NewFile(uintptr(descriptor), "")
			listener, err := net.FileListener(file)
			file.Close()
			if err != nil {
				return false
			}
			b.proxy.serve(listener, ports[i])
		}
	}
	return n == 1
}

// Enter runs inside the sandbox, as `enter-sandbox DESCRIPTOR PORTS PROGRAM ARGUMENT0...`. It
// listens on the ports, sends those sockets out, and becomes the program.
func Enter(env *cli.Env) error {
	if len(env.Args) < 4 {
		return cli.Usagef("an argument is missing")
	}
	out, err := strconv.Atoi(env.Args[0])
	if err != nil {
		return err
	}
	var rights []byte
	var descriptors []int
	for port := range strings.FieldsSeq(env.Args[1]) {
		listener, err := net.Listen("tcp4", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		file, err := listener.(*net.TCPListener).File()
		if err != nil {
			return err
		}
		defer file.Close() // and not before, by the garbage collector
		descriptors = append(descriptors, int(file.Fd()))
		rights = syscall.UnixRights(descriptors...)
	}
	if err := syscall.Sendmsg(out, []byte{0}, rights, nil, 0); err != nil {
		return err
	}
	syscall.CloseOnExec(out)
	err = syscall.Exec(env.Args[2], env.Args[3:], os.Environ())
	return fmt.Errorf("cannot run %s in the sandbox: %w. If it needs another program, open that with `allow read`",
		env.Args[2], err)
}

// Remedy is for a person whose sandbox does not work.
func Remedy() string {
	const off = "To run with no sandbox, write `confine off` in swarmforge/handoff.conf"
	if runtime.GOOS == "darwin" {
		return "It cannot start inside another sandbox, and has not yet been tried on macOS.\n" + off
	}
	return "It needs bubblewrap and user namespaces. On Ubuntu 24.04 and later, this allows those until a reboot:\n" +
		"  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n" +
		"Elsewhere, see `sysctl user.max_user_namespaces`, or your container's options.\n" + off
}
