// Command server runs an unmodified Temporal server on loopback.
//
// It is a module of its own because the server and the current SDK do not
// compile together. It prints "ADDRESS NAMESPACE" once it serves, and stops
// when its standard input closes, so that it never outlives its parent.
//
// Each argument is a dynamic config setting, as KEY=JSON. The state is in memory, unless -database names a file.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"strings"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/testing/freeport"
	"go.temporal.io/server/temporal"
	"go.temporal.io/server/temporaltest"
)

func main() {
	file := flag.String("database", "", "the SQLite file that keeps the state")
	address := flag.String("address", "", "where a server with a database listens")
	flag.Parse()
	settings := dynamicconfig.StaticClient{}
	for _, arg := range flag.Args() {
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
	if *file == "" {
		server := temporaltest.NewServer(temporaltest.WithBaseServerOptions(temporal.WithDynamicConfigClient(settings), completeConfig()))
		fmt.Println(server.GetFrontendHostPort(), server.GetDefaultNamespace())
	} else if err := serveDatabase(*file, netip.MustParseAddrPort(*address), settings); err != nil {
		log.Fatal(err)
	} else {
		fmt.Println(*address, namespace)
	}
	// There is nothing to shut down gracefully: SQLite undoes a transaction that is cut short.
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// completeConfig lets a namespace archive its Histories to a file:// URI, and opens the HTTP port that Nexus
// needs. Package temporaltest turns both off, and this option is the only one that is given its config.
func completeConfig() temporal.ServerOption {
	return temporal.WithClaimMapper(func(c *config.Config) authorization.ClaimMapper {
		files := &config.FilestoreArchiver{FileMode: "0600", DirMode: "0700"}
		c.Archival.History = config.HistoryArchival{State: "enabled", EnableRead: true, Provider: &config.HistoryArchiverProvider{Filestore: files}}
		c.NamespaceDefaults.Archival.History.URI = "file://" + os.TempDir()
		frontend := c.Services[string(primitives.FrontendService)]
		frontend.RPC.HTTPPort = freeport.MustGetFreePort()
		c.Services[string(primitives.FrontendService)] = frontend
		return authorization.NewNoopClaimMapper()
	})
}
