package sandbox

import (
	"fmt"
	"strings"
)

// seatbeltBase is what any program needs on macOS. It names neither the Keychain's
// services nor those that start an app or send it events, which would act outside.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty ipc-posix-sem ipc-posix-shm iokit-get-properties)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/autofs_nowait"))
(allow file-read* file-write-data file-ioctl (subpath "/dev/fd")
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
; TIOCSTI, which types into the person's terminal.
(deny file-ioctl (ioctl-command 2147578994))
; The cache of xcrun, through which /usr/bin/git and cc find their programs.
(allow file-read* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
; Not kern.procargs2, which has the variables of the person's other processes.
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "net.routetable.") (sysctl-name-prefix "sysctl.") (sysctl-name-prefix "kern.ipc.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.ngroups" "kern.secure_kernel"
    "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
  "com.apple.trustd.agent" "com.apple.bsd.dirhelper" "com.apple.logd" "com.apple.system.logger" "com.apple.FSEvents"
  "com.apple.system.notification_center" "com.apple.PowerManagement.control" "com.apple.SystemConfiguration.configd"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
`

const seatbeltDirect = `(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd"))
`

// seatbelt returns the profile that holds a command to the policy on macOS.
func (p *Policy) seatbelt() string {
	profile := seatbeltBase
	if p.Direct {
		profile += seatbeltDirect
	}
	const reading, writing = "file-read-data file-read-xattr file-map-executable network-outbound", "file-write*"
	forms := map[Access]string{
		Closed: "(deny " + reading + " " + writing + " (subpath %[1]s))\n",
		Read:   "(allow " + reading + " (subpath %[1]s))\n(deny " + writing + " (subpath %[1]s))\n",
		// The folder itself must stay: a link in its place would open its target to the next run.
		Write: "(allow " + reading + " " + writing + " network-bind network-inbound (subpath %[1]s))\n" +
			"(deny file-write-unlink (require-all (literal %[1]s) (vnode-type DIRECTORY)))\n",
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, rule := range p.realRules() {
		profile += fmt.Sprintf(forms[rule.Access], `"`+escape.Replace(rule.Path)+`"`)
	}
	return profile
}
