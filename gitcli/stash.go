package gitcli

// Stashed reports whether the latest stash took an untracked or ignored file.
func (r Repo) Stashed(path string) bool {
	_, err := r.lookup("refs/stash^3:" + path)
	return err == nil
}
