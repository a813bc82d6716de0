//go:build postgres

package postgres_test

// ExampleOpen is in the docs of every build, and runs in the one that has a server.
func Example_onAServer() {
	ExampleOpen()
	// Output: the stream ends at 1
}
