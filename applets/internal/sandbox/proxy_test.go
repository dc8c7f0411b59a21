package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestWhichAddressesArePublic(t *testing.T) {
	_, own, _ := net.ParseCIDR("198.51.100.0/24")
	for address, want := range map[string]bool{
		"192.0.2.1": true, "2001:db8::1": true, "::ffff:192.0.2.1": true,
		"127.0.0.1": false, "127.8.8.8": false, "::1": false, "::ffff:127.0.0.1": false, "0.0.0.0": false, "::": false,
		"10.0.0.1": false, "172.16.0.1": false, "192.168.1.1": false, "fd00::1": false, "::ffff:10.0.0.1": false,
		"169.254.0.1": false, "fe80::1": false, "100.64.0.1": false, "224.0.0.1": false, "255.255.255.255": false,
		"198.51.100.7": false,
	} {
		if got := isPublic(netip.MustParseAddr(address), []net.Addr{own}); got != want {
			t.Errorf("%s is public: %t", address, got)
		}
	}
}

func TestWhichHostsAreListed(t *testing.T) {
	hosts := slices.Concat(PublicHosts("table.test"), HostsIn("https://u:p@Mirror.test/x,direct|http://plain.test:81"),
		[]Host{allowedHost("*.domain.test"), allowedHost("Mine.test"), allowedHost("db.test:5432")})
	for target, want := range map[string]string{
		"table.test:443": "listed", "table.test:22": "", "a.table.test:443": "",
		"mirror.test:443": "named", "mirror.test:80": "", "plain.test:81": "named", "direct:443": "",
		"a.b.domain.test:1": "listed", "domain.test:1": "", "otherdomain.test:1": "", "a.domain.test.other.test:1": "",
		"mine.test:22": "named", "db.test:5432": "named", "db.test:443": "", ":443": "",
	} {
		name, port, _ := strings.Cut(target, ":")
		if listed, named := find(hosts, name, port); listed != (want != "") || named != (want == "named") {
			t.Errorf("%s: listed %t, named %t", target, listed, named)
		}
	}
}

func TestWhichHostsGoThroughThePersonsProxy(t *testing.T) {
	for name, value := range map[string]string{
		"https_proxy": "secure", "http_proxy": "plain", "no_proxy": ".inner.test, one.test:8443",
	} {
		t.Setenv(name, value)
	}
	for target, want := range map[string]string{
		"a.test:443": "secure", "a.test:80": "plain", "localhost:443": "", "127.0.0.1:80": "",
		"a.inner.test:443": "", "winner.test:443": "secure", "one.test:8443": "", "one.test:443": "secure",
	} {
		name, port, _ := strings.Cut(target, ":")
		if got := upstreamFor(name, port); got != want {
			t.Errorf("%s goes through %q", target, got)
		}
	}
}

// startProxy returns a proxy on loopback, and its address.
func startProxy(t *testing.T, hosts ...Host) (*proxy, *url.URL) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := newProxy(hosts)
	p.serve(listener, proxyPort)
	t.Cleanup(p.stop)
	return p, &url.URL{Scheme: "http", Host: listener.Addr().String()}
}

func get(server *httptest.Server, through *url.URL, address string) string {
	transport := server.Client().Transport.(*http.Transport).Clone()
	transport.Proxy = http.ProxyURL(through)
	response, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

var echo = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.RequestURI) })

func TestTheProxyLeadsOnlyToNamedHostsOfThisMachine(t *testing.T) {
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		server := start(echo)
		defer server.Close()
		p, address := startProxy(t, HostsIn(server.URL)...)
		if got := get(server, address, server.URL+"/a?b"); got != "got /a?b" || p.refusals() != "" {
			t.Errorf("a named host gave %q", got)
		}
		byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
		for _, hosts := range [][]Host{nil, {{Name: "localhost"}}, {{Name: "localhost", Port: "1", Named: true}}} {
			p, address := startProxy(t, hosts...)
			got := get(server, address, byName)
			if !strings.Contains(got, "sandbox") || !strings.HasSuffix(p.refusals(), ": allow host localhost") {
				t.Errorf("under %v it gave %q, and remembers %q", hosts, got, p.refusals())
			}
		}
	}
}

func TestTheProxyGoesThroughThePersons(t *testing.T) {
	asked := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization")
		conn, stream, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		if _, err := http.ReadRequest(stream.Reader); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\ntunnelled")
		}
	}))
	defer server.Close()
	t.Setenv("http_proxy", strings.Replace(server.URL, "//", "//me:secret@", 1))
	t.Setenv("no_proxy", "other.test")
	_, address := startProxy(t, allowedHost("mirror.test"))
	if got := get(server, address, "http://mirror.test/"); got != "tunnelled" {
		t.Fatalf("it gave %q", got)
	}
	if got := <-asked; got != "CONNECT mirror.test:80 Basic bWU6c2VjcmV0" {
		t.Errorf("the person's proxy was asked %q", got)
	}
}

func TestTheProxySurvivesBadRequests(t *testing.T) {
	p, address := startProxy(t)
	requests := []string{"\r\n\r\n", "GET\r\n\r\n", "GET /x HTTP/1.1\r\n\r\n", "CONNECT $(x):1 HTTP/1.1\r\n\r\n",
		"CONNECT \x1b[2J:1 HTTP/1.1\r\n\r\n", strings.Repeat("x", 2*maxHead), strings.Repeat("x\n", maxHead)}
	send := func(request string) {
		conn, err := net.Dial("tcp", address.Host)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, request)
		if line, _ := bufio.NewReader(conn).ReadString('\n'); strings.Contains(line, "200") {
			t.Errorf("%.40q was answered %q", request, line)
		}
	}
	for _, request := range requests {
		send(request)
	}
	for i := range 3 * maxRefusals {
		send(fmt.Sprintf("CONNECT h%d.test:443 HTTP/1.1\r\n\r\n", i))
	}
	_, named, _ := strings.Cut(p.refusals(), "allow host ")
	if !strings.HasPrefix(named, "h0.test h1.test") || len(strings.Fields(named)) != maxRefusals {
		t.Errorf("it remembers %q", named)
	}
}
