//go:build machines

package machines

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"swarmbox/applets/e2e/rig"
)

// skew gives a host a swarmbox whose time of day is wrong, while the files are
// still stamped by alpha's kernel. Linux has no namespace for that clock, and a
// static binary takes no preloaded library, so it is built with a shifted time.Now.
func (h *host) skew(by time.Duration) {
	h.T.Helper()
	check := func(err error) {
		if err != nil {
			h.T.Fatal(err)
		}
	}
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	check(err)
	original := filepath.Join(strings.TrimSpace(string(goroot)), "src/time/time.go")
	source, err := os.ReadFile(original)
	check(err)
	// The linker sets the shift, so that one compilation serves for all.
	const reading = "sec, nsec, mono := runtimeNow()\n"
	source = bytes.Replace(source, []byte(reading),
		[]byte(reading+"shift, _ := ParseDuration(skew)\nsec += int64(shift / Second)\n"), 1)
	dir := filepath.Join(h.home.Dir, "../skewed-"+h.name)
	shifted, overlay := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {original: shifted}})
	check(err)
	check(os.Mkdir(dir, 0o755))
	check(os.WriteFile(shifted, append(source, "\nvar skew string\n"...), 0o644))
	check(os.WriteFile(overlay, mapping, 0o644))
	check(rig.Install(dir, "-overlay", overlay, "-ldflags", "-X time.skew="+by.String()))
	h.Shell = h.With("PATH=" + dir + ":" + os.Getenv("PATH"))
}
