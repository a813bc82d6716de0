package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/streambed/streambed"
)

const (
	defaultSchema    = "streambed"
	maxSchemaBytes   = 63
	defaultTailBytes = 64 << 20
	// These let a call move on from a server that has vanished.
	connectTimeout, pingTimeout = 5 * time.Second, 2 * time.Second
)

// Errors of [Open] and [New], to match with [errors.Is].
var (
	// ErrFormat says that the schema is of a newer release, or of an older one and [Options.NoUpgrade] is set. It was not touched.
	ErrFormat = errors.New("streambed: unknown schema")
	// ErrNoStore says that the schema holds no store, and [Options.MustExist] is set.
	ErrNoStore = errors.New("streambed: the schema holds no store")
	// ErrInUse says that the store is being migrated or, to a migration, that it is open.
	ErrInUse = errors.New("streambed: the store is in use")
	// ErrPooler says that a connection which needs a session of its own goes through a pooler in transaction mode.
	ErrPooler = errors.New("streambed: the address is that of a pooler in transaction mode, such as PgBouncer, which passes on no notifications")
)

// Options adjust a store. The zero value is right for most programs.
type Options struct {
	// Schema holds the store's tables. The default is the URL's parameter schema, or else "streambed".
	Schema string
	// DirectURL reaches the same database with no pooler in between, for the one connection on
	// which the store listens. It is needed if the pool goes through a pooler in transaction mode.
	DirectURL string
	// MustExist refuses to make a store, so that a mistyped database is an error.
	MustExist bool
	// MustConnect makes Open fail if the server is away, so that a mistyped host is an error.
	MustConnect bool
	// NoUpgrade refuses a schema of an older version, since to upgrade it stops the processes that have it open.
	NoUpgrade bool
	// Logger gets reports of outages and of failures in the background. The default is [slog.Default].
	Logger *slog.Logger
	// TailBytes is the memory for the recent records that followers share. The default is 64 MiB.
	TailBytes int64
}

// passwords finds them in a URL, even one that does not parse, and in libpq's key=value form.
var passwords = regexp.MustCompile(`(?s)(://[^:@]*:).*(@)|(password\s*=\s*)(?:'(?:\\.|[^'])*'?|(?:\\.|[^&\s])*)`)

// connect makes a pool, and moves the URL's schema to the options.
func connect(ctx context.Context, url string, options *Options) (*pgxpool.Pool, error) {
	// The error comes from a copy with no password, since pgx hides only one that it can parse.
	masked, maskedErr := pgxpool.ParseConfig(passwords.ReplaceAllString(url, "${1}${3}x${2}"))
	config, err := pgxpool.ParseConfig(url)
	switch {
	case url == "":
		return nil, fmt.Errorf("%w: name a database, as in postgres://user@host/database", streambed.ErrInvalid)
	case err != nil && maskedErr != nil:
		return nil, fmt.Errorf("%w: %w", streambed.ErrInvalid, maskedErr)
	case err != nil, maskedErr == nil && masked.ConnConfig.Host != config.ConnConfig.Host:
		return nil, fmt.Errorf("%w: the URL does not parse; percent-encode its password, and any @ after the host", streambed.ErrInvalid)
	}
	conn := config.ConnConfig
	options.Schema = cmp.Or(options.Schema, conn.RuntimeParams["schema"])
	delete(conn.RuntimeParams, "schema")
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "streambed")
	conn.ConnectTimeout, config.PingTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout), pingTimeout
	// Of several hosts, only the primary will do.
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return pgxpool.NewWithConfig(ctx, config)
}
