package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/postgres"
)

// For Temporal workers, give the store to provider.New.
func ExampleOpen() {
	ctx := context.Background()
	store, err := postgres.Open(ctx, os.Getenv("STREAMBED_POSTGRES"), postgres.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = store.Close() }()

	info, err := store.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{})
	if err != nil {
		log.Panic(err)
	}
	cursor, err := streambed.NewProducer(store, info.ID, streambed.ProducerOptions{}).Append(ctx, streambed.Entry{Body: []byte("tea")})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("the stream ends at", cursor.Offset)
}
