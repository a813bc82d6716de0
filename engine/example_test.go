package engine_test

import (
	"context"
	"fmt"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A stream outlives the process that wrote it.
func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "streams")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	store, err := engine.Open(dir, engine.Options{})
	check(err)
	orders, err := store.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{})
	check(err)
	_, err = streambed.NewProducer(store, orders.ID, streambed.ProducerOptions{}).Append(ctx, streambed.Entry{Body: []byte("tea")})
	check(err)
	check(store.Close())

	store, err = engine.Open(dir, engine.Options{})
	check(err)
	page, err := store.Read(ctx, streambed.ReadRequest{Stream: orders.ID})
	check(err)
	check(store.Close())
	fmt.Printf("%d %s\n", page.Records[0].Offset, page.Records[0].Body)
	// Output: 0 tea
}
