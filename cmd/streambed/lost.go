package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type lostJSON struct {
	Store streambed.StoreID `json:"store"`
	Lost  streambed.StoreID `json:"lost"`
}

func declareLostCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "declare-lost --store ID",
		Short: "Let the workflows of a store that is gone carry on in this one",
		Long: `Record in this store that another is gone for good. The workflows that fail with
ErrWrongStore because of it then carry on here, and their readers are told of the gap.

Do not declare a store that can come back: its records would never be seen again.
A worker that holds the directory can call streambed.DeclareLost instead.`,
		Example: "  streambed declare-lost --store Zk3Qx9rT1aE --dir ./streams",
		Args:    cobra.NoArgs,
	}
	// An id can begin with a dash, so it is no argument.
	lost := cmd.Flags().String("store", "", "the `id` of the store that is gone, from the ErrWrongStore message")
	_ = cmd.MarkFlagRequired("store") // It fails only for a flag that does not exist.
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		id := streambed.StoreID(*lost)
		if err := streambed.DeclareLost(ctx, store, id); err != nil {
			return err
		}
		c.result(lostJSON{store.ID(), id}, "Store %s is declared lost. Its workflows carry on in store %s.", id, store.ID())
		return nil
	})
}
