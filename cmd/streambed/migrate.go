package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/move"
	"github.com/streambed/streambed/postgres"
)

type migratedJSON struct {
	Store streambed.StoreID `json:"store"`
	From  string            `json:"from"`
	To    string            `json:"to"`
	// Copied is less than the store's size if an earlier try did some.
	Copied int64 `json:"copiedBytes"`
}

func migrateCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a stopped store between a directory and PostgreSQL",
		Long: `Move a store to an empty place. Each of --from and --to is a directory or a
postgres:// URL. Stop every worker and server that has the store open first.

The store keeps its id, offsets and cursors, so running workflows carry on. The
copy is read back and verified, and cannot be opened until then. If the command
is interrupted, the source is as it was: run it again, and it copies what is missing.

Afterwards the source refuses to open, so that the two are never used together.
Delete it when you like. To go back, migrate again, to a new place.`,
		Example: `  streambed migrate --from ./streams --to postgres://app@db.example.com/app
  streambed migrate --from postgres://app@db.example.com/app --to ./streams.new`,
		Args: cobra.NoArgs,
	}
	c.addJSONFlag(cmd)
	from := cmd.Flags().String("from", "", "the store's directory or `URL`")
	to := cmd.Flags().String("to", "", "the directory or `URL` to move it to")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *from == "" || *to == "" {
			return exitUsage.errorf("name the store with --from, and its new place with --to")
		}
		m := new(move.Move)
		for _, side := range []*move.Side{&m.From, &m.To} {
			where, source := *to, side == &m.From
			if source {
				where = *from
			}
			if *side, err = c.openSide(cmd.Context(), where, source); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, side.Close()) }()
		}
		return c.migrate(cmd.Context(), m)
	}
	return cmd
}

func (c *console) openSide(ctx context.Context, where string, source bool) (none move.Side, _ error) {
	log := c.logger()
	if strings.HasPrefix(where, "postgres://") || strings.HasPrefix(where, "postgresql://") {
		keys, err := postgres.OpenKeys(ctx, where, postgres.Options{MustExist: source, Logger: log})
		if err != nil {
			return none, explainPostgres(err)
		}
		return move.Side{Keys: keys}, nil
	}
	// Neither is repeated, since it may hold a password.
	if strings.Contains(where, "://") || strings.Contains(where, "host=") || strings.Contains(where, "password=") {
		return none, exitUsage.errorf("--from and --to each take a directory, or a URL that starts with postgres://")
	}
	dir, err := filepath.Abs(where)
	if err != nil {
		return none, err
	} else if source && errors.Is(hasStore(dir), fs.ErrNotExist) {
		return none, exitNotFound.errorf("there is no store in %s; check the path", shellWord(where))
	}
	keys, err := engine.OpenKeys(dir, engine.Options{Logger: log})
	if errors.Is(err, engine.ErrLocked) {
		return none, exitUnavailable.errorf("%s is open; stop the process that has it", shellWord(where))
	}
	return move.Side{Keys: keys, Local: true}, err
}

func (c *console) migrate(ctx context.Context, m *move.Move) error {
	status := func() string {
		if m.Verifying.Load() {
			return "Verifying: read back " + size(m.Bytes.Load())
		}
		return fmt.Sprintf("Read %s, and copied %s", size(m.Bytes.Load()), size(m.Written.Load()))
	}
	if err := c.withProgress(status, func() error { return m.Run(ctx) }); err != nil {
		return err
	}
	c.result(migratedJSON{m.Store, m.From.String(), m.To.String(), m.Written.Load()},
		"Moved store %s to %s and verified it (copied %s). %s can no longer be opened.", m.Store, m.To, size(m.Written.Load()), m.From)
	return nil
}
