// Package historytest holds the provider to the Histories that its releases recorded, which are
// in provider/testdata/histories. It is apart from the provider's other tests since it needs no
// server, and since its workflows, like a user's, may never change in a way that a replay could tell.
package historytest
