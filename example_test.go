package streambed_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// memoryStream returns a store that needs no disk, and a stream in it.
func memoryStream() (streambed.Store, streambed.StreamID) {
	store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
	check(err)
	info, err := store.Create(context.Background(), streambed.Name{ID: "chat"}, streambed.CreateOptions{})
	check(err)
	return store, info.ID
}

// A producer that starts again under the same id repeats itself, and each record lands once.
func ExampleNewProducer() {
	ctx := context.Background()
	store, stream := memoryStream()
	defer func() { check(store.Close()) }()

	for _, words := range [][]string{{"to", "be"}, {"to", "be", "continued"}} {
		producer := streambed.NewProducer(store, stream, streambed.ProducerOptions{ID: "writer"})
		for _, word := range words {
			check(producer.Send(ctx, streambed.Entry{Body: []byte(word)}))
		}
		check(producer.Flush(ctx))
	}

	info, err := store.Describe(ctx, stream)
	check(err)
	fmt.Println(info.End, "records")
	// Output: 3 records
}

// Follow waits for records, and ends after the last of a closed stream.
func ExampleStore_follow() {
	ctx := context.Background()
	store, stream := memoryStream()
	defer func() { check(store.Close()) }()

	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i, answer := range []string{"Helo", "Hello"} {
			producer := streambed.NewProducer(store, stream, streambed.ProducerOptions{ID: "model", Attempt: int64(i + 1)})
			_, err := producer.Append(ctx, streambed.Entry{Body: []byte(answer)})
			check(err)
		}
		check(store.CloseStream(ctx, stream, streambed.Completed))
	})

	for page, err := range store.Follow(ctx, streambed.ReadRequest{Stream: stream}) {
		check(err)
		for _, record := range page.Records {
			fmt.Printf("%s, attempt %d: %q\n", record.Kind, record.Attempt, record.Body)
		}
	}
	// Output:
	// data, attempt 1: "Helo"
	// superseded, attempt 2: ""
	// data, attempt 2: "Hello"
}
