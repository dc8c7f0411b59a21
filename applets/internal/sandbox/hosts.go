package sandbox

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Host is a place that the proxy lets a command reach.
type Host struct {
	Name string // in lower case; with "*." in front, every host of that domain
	Port string // or "" for any
	// Named says that the person or their tool's settings gave this very name. Only
	// then may it lead to this machine or its private network.
	Named bool
}

// PublicHosts returns the hosts of a table of ours, for HTTPS.
func PublicHosts(names string) (hosts []Host) {
	for name := range strings.FieldsSeq(names) {
		hosts = append(hosts, Host{Name: name, Port: "443"})
	}
	return hosts
}

// allowedHost reads the NAME or NAME:PORT of an `allow host` line.
func allowedHost(text string) Host {
	address := url.URL{Host: strings.ToLower(text)}
	return Host{Name: address.Hostname(), Port: address.Port(), Named: !strings.HasPrefix(text, "*.")}
}

// HostsIn returns the host of each web address in the value of a tool's setting.
func HostsIn(value string) (hosts []Host) {
	for _, word := range words(value) {
		address, err := url.Parse(word)
		if err != nil || address.Hostname() == "" || strings.Contains(address.Host, "*") {
			continue
		}
		if usual, ok := map[string]string{"http": "80", "https": "443"}[address.Scheme]; ok {
			hosts = append(hosts, Host{strings.ToLower(address.Hostname()), cmp.Or(address.Port(), usual), true})
		}
	}
	return hosts
}

// words splits a setting's value, or a shell's command, at whatever may stand around an address or a name.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n,;|&()\"'=", r) })
}

// find reports whether a host and port are on a list, and whether they are Named there.
func find(hosts []Host, name, port string) (listed, named bool) {
	for _, host := range hosts {
		domain, wild := strings.CutPrefix(host.Name, "*")
		if (host.Name == name || wild && strings.HasSuffix(name, domain)) && cmp.Or(host.Port, port) == port {
			listed, named = true, named || host.Named
		}
	}
	return listed, named
}

// isPublic reports whether an address lies beyond this machine, which has the addresses own,
// and beyond its private network. A cloud's metadata service is link-local or in the shared range.
func isPublic(address netip.Addr, own []net.Addr) bool {
	address = address.Unmap()
	shared := netip.MustParsePrefix("100.64.0.0/10")
	return address.IsGlobalUnicast() && !address.IsPrivate() && !shared.Contains(address) &&
		!slices.ContainsFunc(own, func(network net.Addr) bool {
			prefix, _ := netip.ParsePrefix(network.String()) // what is no prefix contains nothing
			return prefix.Contains(address)
		})
}

// isNear reports whether an address is one of this machine or its private network.
func isNear(ip string) bool {
	address, _ := netip.ParseAddr(ip) // what is no address is not public
	own, _ := net.InterfaceAddrs()    // without them, the private ranges are still known
	return !isPublic(address, own)
}

func isLoopback(name string) bool { return name == "localhost" || net.ParseIP(name).IsLoopback() }

// loopbackPorts returns the ports of this machine's own servers that are on a list. Programs ask
// no proxy for those, so each is forwarded from the same port inside, where only root could use a low one.
func loopbackPorts(hosts []Host) (ports []string) {
	for _, host := range hosts {
		number, _ := strconv.Atoi(host.Port)
		if isLoopback(host.Name) && number >= 1024 && host.Port != proxyPort && !slices.Contains(ports, host.Port) {
			ports = append(ports, host.Port)
		}
	}
	return ports
}
