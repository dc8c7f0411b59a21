package gitcli

import (
	"os"
	"slices"
	"strings"
)

// LocalVariables are those that git sets for its hooks and aliases, or that tie
// a command to one repository. Inherited, they would turn a command on another
// checkout than the one it is run in. The person's identity and the settings in
// GIT_CONFIG_COUNT are not among them.
func LocalVariables() []string {
	return []string{
		"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX",
		"GIT_INTERNAL_SUPER_PREFIX", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
		"GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS",
		"GIT_REPLACE_REF_BASE", "GIT_NAMESPACE", "GIT_ATTR_SOURCE", "GIT_REFLOG_ACTION",
		"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
	}
}

// Environ returns this process's environment without the LocalVariables.
func Environ() []string {
	local := LocalVariables()
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(local, name)
	})
}
