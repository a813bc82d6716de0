package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed/engine"
)

func restoreCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Make a store from a backup, and verify it",
		Long: `Make a store from a backup, in an empty or new directory, and verify it. It never
writes over a store: move the old one aside first.

The restored store has the original's id, so never run the two together. It takes
streams back in time, while workflows' Histories stay where they are, so run
'streambed affected' afterwards.`,
		Example: `  mv ./streams ./streams.damaged
  streambed restore /backups/monday --dir ./streams`,
		Args: oneArgument("the backup's directory"),
	}
	c.addJSONFlag(cmd)
	dirBackend.addFlag(cmd, "the empty or new `directory` for the store")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, dir, err := chooseBackend(cmd.Flags(), dirBackend)
		if err == nil {
			err = c.copyBack(cmd.Context(), args[0], dir)
		}
		if err != nil {
			return err
		}
		store, err := c.openDir(dir)
		if err != nil {
			return fmt.Errorf("the backup was copied, but does not open: %w", err)
		}
		found, err := c.verify(cmd.Context(), store)
		if err = errors.Join(err, store.Close()); err != nil {
			return fmt.Errorf("the backup was restored, but not verified; run 'streambed verify': %w", err)
		}
		if len(found) > 0 {
			return c.reportDamage(store.ID(), found, "the backup was restored as it is, so try an earlier one")
		}
		c.result(storeJSON{store.ID(), dir}, "Restored store %s to %s, and found no damage.", store.ID(), shellWord(dir))
		return nil
	}
	return cmd
}

func (c *console) copyBack(ctx context.Context, backup, dir string) error {
	if err := hasStore(backup); errors.Is(err, fs.ErrNotExist) {
		return exitNotFound.errorf("there is no finished backup in %s; check the path", shellWord(backup))
	}
	total := size(dirSize(backup))
	status := func() string { return fmt.Sprintf("Copied %s of %s", size(dirSize(dir)), total) }
	err := c.withProgress(status, func() error { return engine.Restore(ctx, backup, dir, engine.Options{}) })
	switch {
	case errors.Is(err, fs.ErrExist):
		return notEmpty(dir)
	case errors.Is(err, engine.ErrLocked):
		return exitUnavailable.errorf("a process has %s open; stop it, or copy its store with 'streambed backup --server'", shellWord(backup))
	}
	return err
}
