// A user's program that has the store and gRPC of its own, but no Temporal.
package main

import (
	_ "google.golang.org/grpc"

	_ "github.com/streambed/streambed/engine"
)

func main() {}
