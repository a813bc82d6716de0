package main

import (
	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
)

// storeJSON is the result of a command that makes a store.
type storeJSON struct {
	Store streambed.StoreID `json:"store"`
	Dir   string            `json:"dir,omitempty"`
}

func initCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make an empty store",
		Long: `Make an empty store in a directory or in PostgreSQL, or do nothing if there is one.

Only init, serve, restore and migrate make a store, so a mistyped --dir elsewhere is an error.`,
		Example: "  streambed init --dir ./streams",
		Args:    cobra.NoArgs,
	}
	c.addJSONFlag(cmd)
	home := addHomeFlags(cmd, "the `directory` for the store")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, db, err := home()
		if err != nil {
			return err
		} else if db.url != "" {
			return c.initPostgres(cmd.Context(), db)
		}
		format := "Made store %s in %s."
		if hasStore(dir) == nil {
			format = "Store %s is already in %s."
		}
		store, err := c.openDir(dir)
		if err != nil {
			return err
		}
		c.result(storeJSON{store.ID(), dir}, format, store.ID(), shellWord(dir))
		return store.Close()
	}
	return cmd
}
