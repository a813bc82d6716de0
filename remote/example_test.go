package remote_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/remote"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "streams")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	// In the process that holds the directory:
	held, err := engine.Open(dir, engine.Options{})
	check(err)
	defer func() { check(held.Close()) }()
	server, err := remote.Serve(ctx, held, "localhost:0", remote.ServerOptions{Access: access.Config{WriteTokens: []string{"open-sesame"}}})
	check(err)
	defer func() { check(server.Close()) }()

	// In any other. A worker passes this store to provider.New.
	store, err := remote.Dial(ctx, server.Addr().String(), remote.Options{Token: "open-sesame"})
	check(err)
	defer func() { check(store.Close()) }()

	orders, err := store.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{})
	check(err)
	_, err = streambed.NewProducer(store, orders.ID, streambed.ProducerOptions{}).Append(ctx, streambed.Entry{Body: []byte("tea")})
	check(err)
	page, err := store.Read(ctx, streambed.ReadRequest{Stream: orders.ID})
	check(err)
	fmt.Printf("%d %s\n", page.Records[0].Offset, page.Records[0].Body)
	// Output: 0 tea
}
