package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed/engine"
)

func ExampleStore_Backup() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, options := context.Background(), engine.Options{FS: vfs.NewMem()}
	store, err := engine.Open("streams", options)
	check(err)
	check(store.Backup(ctx, "backups/monday"))
	check(store.Close())

	check(engine.Restore(ctx, "backups/monday", "restored", options))
	restored, err := engine.Open("restored", options)
	check(err)
	damage, err := restored.Verify(ctx)
	check(err)
	fmt.Println(restored.ID() == store.ID(), len(damage))
	check(restored.Close())
	// Output: true 0
}
