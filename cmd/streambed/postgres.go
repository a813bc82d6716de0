package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/postgres"
	"github.com/streambed/streambed/protocol"
)

var postgresBackend = backend{
	flag: "postgres", usage: "the `URL` of the store's PostgreSQL database",
	prepare: func(c *console, flags *pflag.FlagSet) opener {
		direct := addDirectFlag(flags)
		return func(ctx context.Context, url string) (protocol.Store, error) {
			// A mistyped database must not become a new store, nor must a command stop an older release's workers.
			store, err := postgres.Open(ctx, url, postgres.Options{DirectURL: direct(), MustConnect: true, MustExist: true, NoUpgrade: true, Logger: c.logger()})
			return postgresStore{store}, explainPostgres(err)
		}
	},
}

// addDirectFlag returns the reader of the URL that goes round a pooler.
func addDirectFlag(flags *pflag.FlagSet) func() string {
	const variable = "STREAMBED_POSTGRES_DIRECT"
	url := flags.String("postgres-direct", "", "the database server's own `URL`, if --postgres is a pooler's (default $"+variable+")")
	return func() string { return cmp.Or(*url, os.Getenv(variable)) }
}

// postgresURLs name a database. If url is empty, the store is elsewhere.
type postgresURLs struct{ url, direct string }

type postgresStore struct{ *postgres.Store }

func (postgresStore) Backup(context.Context, string) error {
	return fmt.Errorf("%w: back up a store in PostgreSQL with PostgreSQL's own tools", errors.ErrUnsupported)
}

// explainPostgres gives an error of opening its exit code.
func explainPostgres(err error) error {
	switch {
	case errors.Is(err, streambed.ErrInvalid):
		return exitUsage.errorf("%w", err)
	case errors.Is(err, postgres.ErrPooler):
		return exitUsage.errorf("%w (--postgres-direct takes the server's own URL, and so do --from and --to of 'streambed migrate')", err)
	case errors.Is(err, postgres.ErrNoStore):
		return exitNotFound.errorf("%w; check the URL, or make one with 'streambed init --postgres'", err)
	case errors.Is(err, postgres.ErrInUse), errors.As(err, new(*pgconn.ConnectError)):
		return exitUnavailable.errorf("%w", err)
	}
	return err
}

// makePostgres opens a store, and says whether it had to make it.
func makePostgres(ctx context.Context, db postgresURLs, log *slog.Logger) (_ postgresStore, made bool, _ error) {
	store, err := postgres.Open(ctx, db.url, postgres.Options{DirectURL: db.direct, MustConnect: true, MustExist: true, Logger: log})
	if made = errors.Is(err, postgres.ErrNoStore); made {
		store, err = postgres.Open(ctx, db.url, postgres.Options{DirectURL: db.direct, MustConnect: true, Logger: log})
	}
	return postgresStore{store}, made, explainPostgres(err)
}

func (c *console) initPostgres(ctx context.Context, db postgresURLs) error {
	store, made, err := makePostgres(ctx, db, c.logger())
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
func addHomeFlags(cmd *cobra.Command, dirUsage string) func() (dir string, db postgresURLs, err error) {
	dirBackend.addFlag(cmd, dirUsage)
	postgresBackend.addFlag(cmd, postgresBackend.usage)
	direct := addDirectFlag(cmd.Flags())
	return func() (string, postgresURLs, error) {
		flag, where, err := chooseBackend(cmd.Flags(), dirBackend, postgresBackend)
		if flag == postgresBackend.flag {
			return "", postgresURLs{where, direct()}, err
		}
		return where, postgresURLs{}, err
	}
}

// A homeStore is a store that serve has opened itself.
type homeStore interface {
	protocol.Store
	maintainer
}

func (s *service) openHome(ctx context.Context) (_ homeStore, made bool, _ error) {
	if s.postgres.url == "" {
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
