// Package fuzz holds the harnesses that try to make Streambed lose, repeat or
// reorder a record: fuzz targets, simulated power cuts, failing disks, a
// linearizability check, and killed workers on a real server. They are all tests.
// Quick forms run with go test; docs/testing.md has the long one.
package fuzz
