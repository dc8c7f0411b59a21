package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxHead        = 64 << 10 // bytes of a request's first lines
	maxConnections = 512      // at once, for each port; more wait their turn
	maxRefusals    = 8        // hosts that a message names
)

var errRefused = errors.New("the sandbox does not allow this host")

// A proxy is one sandbox's only way out.
type proxy struct {
	hosts []Host
	ctx   context.Context
	stop  context.CancelFunc

	mu      sync.Mutex
	refused []string
}

func newProxy(hosts []Host) *proxy {
	ctx, stop := context.WithCancel(context.Background())
	return &proxy{hosts: hosts, ctx: ctx, stop: stop}
}

// refusals returns a sentence that names the refused hosts, or "".
func (p *proxy) refusals() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refused == nil {
		return ""
	}
	return fmt.Sprintf("The sandbox refused %s. If that is needed, add to swarmforge/handoff.conf: allow host %s",
		strings.Join(p.refused, ", "), strings.Join(p.refused, " "))
}

// serve handles a listener's connections in the background, until the proxy is stopped.
// Any port but the proxy's own is forwarded to the machine's loopback.
func (p *proxy) serve(listener net.Listener, port string) {
	context.AfterFunc(p.ctx, func() { listener.Close() })
	turns := make(chan struct{}, maxConnections)
	go func() {
		for {
			turns <- struct{}{}
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer context.AfterFunc(p.ctx, func() { client.Close() })()
				if port == proxyPort {
					p.answer(client)
				} else if server, err := net.Dial("tcp", "localhost:"+port); err == nil {
					p.splice(client, client, server)
				}
				client.Close()
				<-turns
			}()
		}
	}()
}

// answer serves one CONNECT, or one request in plain HTTP.
func (p *proxy) answer(client net.Conn) {
	reader := bufio.NewReaderSize(client, maxHead)
	head, err := readHead(reader)
	if err != nil {
		return
	}
	method, rest, _ := strings.Cut(head[0], " ")
	target, version, _ := strings.Cut(rest, " ")
	if method == "CONNECT" {
		target = "http://" + target
	}
	address, err := url.Parse(target)
	var server net.Conn
	if err == nil {
		server, err = p.dial(strings.ToLower(address.Hostname()), cmp.Or(address.Port(), "80"))
	}
	switch {
	case errors.Is(err, errRefused):
		fmt.Fprintf(client, "HTTP/1.1 403 Refused by swarmbox's sandbox\r\nConnection: close\r\n\r\n%v\n", err)
	case err != nil:
		fmt.Fprintf(client, "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n%v\n", err)
	case method == "CONNECT":
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		p.splice(client, reader, server)
	default:
		// The client's next request may be for another host, so it must connect again.
		headers := slices.DeleteFunc(head[1:], func(line string) bool {
			line = strings.ToLower(line)
			return strings.HasPrefix(line, "connection:") || strings.HasPrefix(line, "proxy-")
		})
		lines := slices.Concat([]string{method + " " + address.RequestURI() + " " + version}, headers)
		fmt.Fprint(server, strings.Join(lines, "\r\n"), "\r\nConnection: close\r\n\r\n")
		p.splice(client, reader, server)
	}
}

// readHead returns the lines of a request or a response, up to the first empty one.
func readHead(reader *bufio.Reader) (lines []string, err error) {
	for size := 0; size < maxHead; {
		line, err := reader.ReadSlice('\n')
		text := strings.TrimRight(string(line), "\r\n")
		if err != nil || text == "" && lines != nil {
			return lines, err
		}
		lines, size = append(lines, text), size+len(line)
	}
	return nil, bufio.ErrBufferFull
}

// dial connects to a host if the policy allows it. A name that is not on the list is
// not even looked up, since the question alone could carry a secret out.
func (p *proxy) dial(name, port string) (net.Conn, error) {
	listed, named := find(p.hosts, name, port)
	if !listed {
		return nil, p.refuse(name)
	}
	dialer := net.Dialer{Timeout: 30 * time.Second}
	if upstream := upstreamFor(name, port); upstream != "" {
		if !named && slices.ContainsFunc(p.lookUp(name), isNear) {
			return nil, p.refuse(name)
		}
		return p.tunnel(dialer, upstream, net.JoinHostPort(name, port))
	}
	// The address is judged as it is used, so a second answer for the name cannot differ.
	dialer.Control = func(_, address string, _ syscall.RawConn) error {
		if ip, _, _ := net.SplitHostPort(address); !named && isNear(ip) {
			return p.refuse(name)
		}
		return nil
	}
	return dialer.DialContext(p.ctx, "tcp", net.JoinHostPort(name, port))
}

// lookUp returns nothing if it fails: behind a company's proxy, outside names often do not resolve.
func (p *proxy) lookUp(name string) []string {
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, name)
	return addresses
}

// refuse remembers a host. Its name is the command's own text, and ends up in a line
// that a person may copy, so only a plain one is kept.
func (p *proxy) refuse(name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	plain := name != "" && len(name) < 254 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
	if plain && len(p.refused) < maxRefusals && !slices.Contains(p.refused, name) {
		p.refused = append(p.refused, name)
	}
	return errRefused
}

// upstreamFor returns the person's own proxy for a host, or "".
func upstreamFor(name, port string) string {
	either := func(variable string) string { return cmp.Or(os.Getenv(strings.ToLower(variable)), os.Getenv(variable)) }
	for entry := range strings.SplitSeq(strings.ToLower(either("NO_PROXY")), ",") {
		domain := strings.TrimLeft(strings.TrimSpace(entry), "*.")
		if entry == "*" || domain != "" && strings.HasSuffix("."+name, "."+strings.TrimSuffix(domain, ":"+port)) {
			return ""
		}
	}
	switch {
	case isLoopback(name):
		return ""
	case port == "80":
		return either("HTTP_PROXY")
	}
	return either("HTTPS_PROXY")
}

// tunnel connects through the person's proxy. Plain HTTP is tunnelled too: passed on
// as it is, a second request on the connection could name any host.
func (p *proxy) tunnel(dialer net.Dialer, upstream, target string) (net.Conn, error) {
	address, err := url.Parse("http://" + strings.TrimPrefix(upstream, "http://"))
	if err != nil || strings.HasPrefix(address.Path, "//") {
		return nil, errors.New("the sandbox can only go through a proxy whose address starts with http://")
	}
	server, err := dialer.DialContext(p.ctx, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "80")))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if password, ok := address.User.Password(); ok {
		login := base64.StdEncoding.EncodeToString([]byte(address.User.Username() + ":" + password))
		request += "Proxy-Authorization: Basic " + login + "\r\n"
	}
	fmt.Fprint(server, request, "\r\n")
	// In HTTP and TLS the client speaks first, so the reader takes in nothing past the head.
	head, err := readHead(bufio.NewReader(server))
	if err == nil && !strings.Contains(head[0], " 200") {
		err = fmt.Errorf("your own proxy answered %q", head[0])
	}
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

// splice copies both ways, until the server has no more to say.
func (p *proxy) splice(client net.Conn, fromClient io.Reader, server net.Conn) {
	defer server.Close()
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	go func() {
		_, _ = io.Copy(server, fromClient) // either side sees a failure as the end of the connection
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
