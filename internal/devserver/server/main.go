// Command server runs an unmodified, in-memory Temporal server on loopback.
//
// It is a module of its own because the server and the current SDK do not
// compile together. It prints "ADDRESS NAMESPACE" once it serves, and stops
// when its standard input closes, so that it never outlives its parent.
//
// Each argument is a dynamic config setting, as KEY=JSON.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/temporal"
	"go.temporal.io/server/temporaltest"
)

func main() {
	settings := dynamicconfig.StaticClient{}
	for _, arg := range os.Args[1:] {
		key, text, _ := strings.Cut(arg, "=")
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			log.Fatalf("setting %q is not KEY=JSON: %v", arg, err)
		}
		// JSON has only floats; the server's integer settings refuse them, and its float settings take integers.
		if f, ok := value.(float64); ok && f == float64(int(f)) {
			value = int(f)
		}
		settings[dynamicconfig.MakeKey(key)] = value
	}
	server := temporaltest.NewServer(temporaltest.WithBaseServerOptions(temporal.WithDynamicConfigClient(settings)))
	fmt.Println(server.GetFrontendHostPort(), server.GetDefaultNamespace())
	// The state is in memory, so there is nothing to shut down gracefully.
	_, _ = io.Copy(io.Discard, os.Stdin)
}
