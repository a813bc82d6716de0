package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/protocol"
)

type backedUpJSON struct {
	storeJSON
	Bytes int64 `json:"bytes"`
}

func backupCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup TARGET",
		Short: "Copy the store to a new directory",
		Long: `Copy the store to TARGET, an empty or new directory on this machine. A server
goes on serving meanwhile, and sends the copy over the connection.

The copy is the store at one moment, with all that was acknowledged before the
command began. It shares no files with the store. Check it with 'verify --dir'.`,
		Example: `  streambed backup /backups/monday --server 127.0.0.1:7070
  streambed backup /backups/monday --dir ./streams`,
		Args: oneArgument("the directory for the backup"),
	}
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, args []string) error {
		m, err := maintainerOf(store)
		if err != nil {
			return err
		}
		target := args[0]
		err = c.withProgress(func() string { return "Copied " + size(dirSize(target)) }, func() error { return m.Backup(ctx, target) })
		if errors.Is(err, fs.ErrExist) {
			return notEmpty(target)
		} else if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		bytes := dirSize(target)
		c.result(backedUpJSON{storeJSON{store.ID(), target}, bytes}, "Backed up store %s to %s (%s).", store.ID(), shellWord(target), size(bytes))
		return nil
	})
}

func notEmpty(dir string) error {
	return fmt.Errorf("%s is not empty; move it aside, or name a new directory", shellWord(dir))
}
