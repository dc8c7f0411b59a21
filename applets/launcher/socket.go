package launcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/tmuxcli"
)

// keepSocket has the tmux server of this pane make its socket again whenever that
// is deleted, as by a cleaner of /tmp. Only as the server's child can we be sure
// of its pid.
func keepSocket(ctx context.Context, socket string) {
	for ; ctx.Err() == nil; time.Sleep(process.LookEvery) {
		server := os.Getppid()
		isParent := strings.HasPrefix(os.Getenv("TMUX"), socket+","+strconv.Itoa(server)+",")
		_, err := os.Lstat(socket)
		if isParent && errors.Is(err, fs.ErrNotExist) && privateDir(filepath.Dir(socket)) == nil {
			_ = syscall.Kill(server, syscall.SIGUSR1) // the next look tries again
		}
	}
}

// endIfDeleted ends the swarm's tmux server, if its project's deletion ended ctx.
func endIfDeleted(ctx context.Context, socket string) {
	if !errors.Is(context.Cause(ctx), process.ErrDeleted) {
		return
	}
	server := tmuxcli.Server{Socket: socket}
	// Nobody is left to tell of a failure.
	if slots, _ := server.Slots(context.Background()); slices.ContainsFunc(slots, isTagged) {
		_ = server.Kill(context.Background())
	}
}

// privateDir makes the socket's folder. Whoever can write there can type into
// every agent, and /tmp lets anyone make it first.
func privateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s must be a folder that is yours alone; remove it, or set TMUX_TMPDIR", dir)
	}
	return nil
}
