package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/postgres"
)

var postgresBackend = backend{
	flag: "postgres", usage: "the `URL` of the store's PostgreSQL database",
	prepare: func(c *console, _ *pflag.FlagSet) opener {
		return func(ctx context.Context, url string) (streambed.Store, error) {
			// A mistyped database must not become a new store.
			store, err := postgres.Open(ctx, url, postgres.Options{MustExist: true, Logger: c.logger()})
			return postgresStore{store}, explainPostgres(err)
		}
	},
}

type postgresStore struct{ *postgres.Store }

func (postgresStore) Backup(context.Context, string) error {
	return fmt.Errorf("%w: back up a store in PostgreSQL with PostgreSQL's own tools", errors.ErrUnsupported)
}

// explainPostgres gives an error of opening its exit code.
func explainPostgres(err error) error {
	switch {
	case errors.Is(err, streambed.ErrInvalid):
		return exitUsage.errorf("%w", err)
	case errors.Is(err, postgres.ErrNoStore):
		return exitNotFound.errorf("%w; check the URL, or make one with 'streambed init --postgres'", err)
	case errors.Is(err, postgres.ErrInUse), errors.As(err, new(*pgconn.ConnectError)):
		return exitUnavailable.errorf("%w", err)
	}
	return err
}

// makePostgres opens a store, and says whether it had to make it.
func makePostgres(ctx context.Context, url string, log *slog.Logger) (_ postgresStore, made bool, _ error) {
	store, err := postgres.Open(ctx, url, postgres.Options{MustExist: true, Logger: log})
	if made = errors.Is(err, postgres.ErrNoStore); made {
		store, err = postgres.Open(ctx, url, postgres.Options{Logger: log})
	}
	return postgresStore{store}, made, explainPostgres(err)
}

func (c *console) initPostgres(ctx context.Context, url string) error {
	store, made, err := makePostgres(ctx, url, c.logger())
	if err != nil {
		return err
	}
	format := "Store %s is already in %s."
	if made {
		format = "Made store %s in %s."
	}
	c.result(storeJSON{Store: store.ID()}, format, store.ID(), store.String())
	return store.Close()
}

// addHomeFlags is for a command that makes a store, in a directory or in PostgreSQL. It returns the flags' reader.
func addHomeFlags(cmd *cobra.Command, dirUsage string) func() (dir, url string, err error) {
	dirBackend.addFlag(cmd, dirUsage)
	postgresBackend.addFlag(cmd, postgresBackend.usage)
	return func() (dir, url string, err error) {
		flag, where, err := chooseBackend(cmd.Flags(), dirBackend, postgresBackend)
		if flag == postgresBackend.flag {
			return "", where, err
		}
		return where, "", err
	}
}

// A homeStore is a store that serve has opened itself.
type homeStore interface {
	streambed.Store
	maintainer
}

func (s *service) openHome(ctx context.Context) (_ homeStore, made bool, _ error) {
	if s.postgres == "" {
		made, s.where = hasStore(s.dir) != nil, slog.String("dir", s.dir)
		store, err := openEngine(s.dir, s.engine)
		return store, made, err
	}
	store, made, err := makePostgres(ctx, s.postgres, s.log)
	if err == nil {
		s.where = slog.String("postgres", store.String())
	}
	return store, made, err
}
