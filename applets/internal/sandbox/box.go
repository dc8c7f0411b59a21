package sandbox

import (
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

// A Box is the outside of one command's sandbox.
type Box struct {
	proxy   *proxy
	temp    string   // on macOS, the folder that stands for /tmp
	inner   *os.File // the end of a socket pair that Enter gets
	entered chan bool
}

// Confine changes a command so that it runs under the policy, with the policy's variables and
// then its own. A command that gets the person's terminal must say so. Close the Box once it has ended.
func (p Policy) Confine(cmd *exec.Cmd, terminal bool) (box *Box, err error) {
	self, err := cli.Self()
	if err != nil {
		return nil, err
	}
	p.Rules = slices.Clone(p.Rules)
	p.Set(Read, self, cmd.Path)
	if err := p.furnish(); err != nil {
		return nil, err
	}
	p.Set(Write, p.Home)
	box = &Box{proxy: newProxy(p.Hosts), entered: make(chan bool, 1)}
	render := box.onLinux
	if runtime.GOOS == "darwin" {
		render = box.onMac
	}
	wrapper, ports, err := render(&p, terminal)
	if err == nil {
		err = box.awaitListeners(ports)
	}
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, box.inner)
	enter := []string{self, EnterName, strconv.Itoa(2 + len(cmd.ExtraFiles)), strings.Join(ports, ","), cmd.Path}
	cmd.Path, cmd.Args = wrapper[0], slices.Concat(wrapper, enter, cmd.Args)
	cmd.Env = slices.Concat(p.Variables, cmd.Env)
	return box, nil
}

// onLinux returns the command that makes the sandbox, and the ports on which to listen in it.
func (b *Box) onLinux(p *Policy, terminal bool) (wrapper, ports []string, err error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, nil, fmt.Errorf("%w: bwrap is not on PATH. Install the package bubblewrap", ErrNotStarted)
	}
	if !p.Direct {
		ports = append([]string{proxyPort}, loopbackPorts(p.Hosts)...)
	}
	p.pointAt("/tmp", proxyPort)
	// If bubblewrap obeyed TERM, the command would be killed with no time to finish a write.
	wrapper = append([]string{"/bin/sh", "-c", `trap "" TERM; exec "$@"`, "sh", bwrap}, p.bubblewrap()...)
	if terminal && canTypeIntoTerminal() {
		wrapper = append(wrapper, "--new-session")
	}
	return append(wrapper, "--"), ports, nil
}

// onMac is onLinux for a system where the sandbox shares the machine's loopback and /tmp.
func (b *Box) onMac(p *Policy, _ bool) (wrapper, ports []string, err error) {
	if b.temp, err = os.MkdirTemp("/tmp", "swarmbox-"); err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	b.proxy.serve(listener, b.proxy.answer)
	p.Set(Write, b.temp)
	p.pointAt(b.temp, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return []string{"/usr/bin/sandbox-exec", "-p", p.seatbelt()}, nil, nil
}

// pointAt adds the variables that lead programs to their home, temporary folder and proxy.
func (p *Policy) pointAt(temp, port string) {
	own := []string{"HOME=" + p.Home, "XDG_CONFIG_HOME=" + p.Home + "/.config", "TMPDIR=" + temp}
	// The JVM reads none of these variables, and Maven needs telling to ask the JVM.
	java := fmt.Sprintf("JAVA_TOOL_OPTIONS=-Duser.home=%q -Djava.io.tmpdir=%s -Djava.net.preferIPv4Stack=true", p.Home, temp)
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
	p.Variables = slices.Concat([]string{java, "NODE_USE_ENV_PROXY=1"}, p.Variables, own)
}

// awaitListeners serves the sockets that Enter will send. They belong to the sandbox's loopback,
// yet are served from out here, so no relay has to stay inside.
func (b *Box) awaitListeners(ports []string) error {
	syscall.ForkLock.RLock() // another worker's command must not inherit the pair
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	outer := os.NewFile(uintptr(pair[0]), "")
	defer outer.Close()
	b.inner = os.NewFile(uintptr(pair[1]), "")
	conn, err := net.FileConn(outer)
	if err != nil {
		return errors.Join(err, b.inner.Close())
	}
	go func() {
		defer conn.Close()
		b.entered <- b.receive(conn.(*net.UnixConn), ports)
	}()
	return nil
}

func (b *Box) receive(conn *net.UnixConn, ports []string) (entered bool) {
	control := make([]byte, syscall.CmsgSpace(4*len(ports)))
	n, length, _, _, _ := conn.ReadMsgUnix(make([]byte, 1), control) // nothing comes if the sandbox fails
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for i, descriptor := range descriptors {
			file := os.NewFile(uintptr(descriptor), "")
			listener, err := net.FileListener(file)
			file.Close()
			switch {
			case err != nil:
				return false
			case ports[i] == proxyPort:
				b.proxy.serve(listener, b.proxy.answer)
			default:
				b.proxy.serve(listener, b.proxy.forwardTo(ports[i]))
			}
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
	for port := range strings.FieldsFuncSeq(env.Args[1], func(r rune) bool { return r == ',' }) {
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

// Close ends the proxy. It returns a sentence that names the hosts that were refused, or "".
func (b *Box) Close() (refusals string, err error) {
	b.inner.Close()
	if !<-b.entered {
		err = ErrNotStarted
	}
	_ = os.RemoveAll(b.temp) // what is left, the system clears
	return b.proxy.close(), err
}
