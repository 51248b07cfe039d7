// Package version reports the version of the running program.
package version

import "runtime/debug"

// release is set by scripts/release, with the linker's -X.
var release string

// String returns the release version if set, otherwise the module version in the
// build info, otherwise "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
