// Package upgradetest tests that this release takes over from the first in mid-run, and that the first then stops by name.
//
// It builds the program in testdata/worker, and the streambed command, against both
// releases. The first comes from git, so a shallow clone must fetch that commit.
package upgradetest
