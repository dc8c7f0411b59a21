package process

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyADeletedProjectCountsAsDeleted(t *testing.T) {
	moveAway := func(root string) error { return os.Rename(root, root+".away") }
	makeEmpty := func(root string) error { return os.Mkdir(root, 0o777) }
	for name, c := range map[string]struct {
		change func(root string) error
		want   bool
	}{
		"deleted":         {os.RemoveAll, true},
		"deleted, remade": {func(root string) error { return errors.Join(os.RemoveAll(root), makeEmpty(root)) }, true},
		"moved":           {moveAway, false},
		// As a mount leaves it: the files are elsewhere, and an empty folder is in their place.
		"unmounted": {func(root string) error { return errors.Join(moveAway(root), makeEmpty(root)) }, false},
		// As a file server shows it whose own disk is not mounted.
		"emptied": {func(root string) error { return os.Remove(filepath.Join(root, ".git")) }, false},
	} {
		root := filepath.Join(t.TempDir(), "project")
		if err := os.MkdirAll(filepath.Join(root, ".git"), 0o777); err != nil {
			t.Fatal(err)
		}
		folder, err := os.OpenRoot(root)
		if err != nil {
			t.Fatal(err)
		}
		if err := c.change(root); err != nil {
			t.Fatal(err)
		}
		if got := isDeleted(folder); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
		folder.Close()
	}
}
