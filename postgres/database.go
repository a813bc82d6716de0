package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"
	"golang.org/x/time/rate"

	"github.com/streambed/streambed"
)

const (
	firstRetry, longestRetry = 10 * time.Millisecond, time.Second
	warnEvery                = 10 * time.Second
)

// A database is one schema, and what a process knows of the server that has it.
type database struct {
	pool *pgxpool.Pool
	// direct gives the connections that keep state between transactions. It is pool, unless that goes through a pooler.
	direct         *pgxpool.Pool
	schema, quoted string
	log            *slog.Logger
	// statements has each statement with the schema in place of @.
	statements sync.Map

	// open ends at Close, or when the store is found to be gone, with the error as its cause.
	open context.Context
	stop context.CancelCauseFunc

	// skew is how far the server's clock is ahead of this one.
	skew atomic.Int64
	// horizon is a transaction id below which every commit is replicated.
	horizon atomic.Int64
	// lastEpoch is the server's, as of the last transaction to begin.
	lastEpoch atomic.Uint64

	// unattached is why the store has not yet been found or made in the database. It is nil from then on.
	unattached atomic.Pointer[error]
	// currentOutage is the outage under way, if one is.
	currentOutage atomic.Pointer[error]
	warnings      rate.Sometimes
}

func newDatabase(pool *pgxpool.Pool, options Options) (*database, error) {
	d := &database{pool: pool, direct: pool, schema: cmp.Or(options.Schema, defaultSchema), log: cmp.Or(options.Logger, slog.Default())}
	if len(d.schema) > maxSchemaBytes || streambed.ValidateName("schema", d.schema) != nil {
		return nil, fmt.Errorf("%w: a schema's name is text of at most %d bytes, not %.80q", streambed.ErrInvalid, maxSchemaBytes, d.schema)
	}
	d.quoted, d.warnings.Interval = pgx.Identifier{d.schema}.Sanitize(), warnEvery
	d.open, d.stop = context.WithCancelCause(context.Background())
	return d, nil
}

// String says where the store is, with no user or password.
func (d *database) String() string { return d.location(d.pool) }

func (d *database) location(pool *pgxpool.Pool) string {
	conn := pool.Config().ConnConfig
	return fmt.Sprintf("postgres://%s/%s?schema=%s", net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))), conn.Database, d.schema)
}

func (d *database) sql(statement string) string {
	text, ok := d.statements.Load(statement)
	if !ok {
		text, _ = d.statements.LoadOrStore(statement, strings.ReplaceAll(statement, "@", d.quoted))
	}
	return text.(string)
}

// now is the server's time, so that hosts whose clocks differ agree on what has expired.
func (d *database) now() time.Time { return time.Now().Add(time.Duration(d.skew.Load())) }

// setClock takes a time that the server read since sent. It corrects no more than that proves wrong.
func (d *database) setClock(server, sent time.Time) {
	least, most := time.Until(server), server.Sub(sent)+time.Microsecond
	d.skew.Store(min(max(d.skew.Load(), int64(least)), int64(most)))
}

// An outage is an error that another try may not meet.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

func isOutage(err error) bool {
	_, is := errors.AsType[outage](err)
	return is
}

// errDatabase marks an error of the server or the connection, as against one of the rules.
var errDatabase = errors.New("PostgreSQL")

// transientCodes are the SQLSTATEs, or their classes, of a lost connection, a standby, a deadlock, a full disk and a shutdown.
var transientCodes = []string{"08", "25006", "25P03", "40", "53", "55P03", "57", "58"}

// missingCodes are the SQLSTATEs of a schema, table or function that is not there.
var missingCodes = []string{"3F000", "42P01", "42883"}

func explain(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("streambed: %w: %w", errDatabase, err)
	refusal, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, puddle.ErrClosedPool):
		return fmt.Errorf("%w: %w", streambed.ErrStoreClosed, err)
	case answered && slices.Contains(missingCodes, refusal.Code):
		return fmt.Errorf("%w: it has been migrated or dropped: %w", streambed.ErrStoreFailed, err)
	case answered && !slices.ContainsFunc(transientCodes, func(code string) bool { return strings.HasPrefix(refusal.Code, code) }):
		return err
	}
	return outage{err}
}

// ended says why a call must stop, if it must.
func (d *database) ended(ctx context.Context) error {
	if d.open.Err() != nil {
		return context.Cause(d.open)
	}
	err := ctx.Err()
	if cause := d.currentOutage.Load(); err != nil && cause != nil {
		return fmt.Errorf("%w while the store was unavailable: %s", err, (*cause).Error())
	}
	return err
}

// retry runs try until it ends in anything but an outage.
func (d *database) retry(ctx context.Context, try func() error) error {
	var delays *backoff.ExponentialBackOff
	for d.ended(ctx) == nil {
		err := try()
		if !isOutage(err) {
			return err
		} else if d.ended(ctx) != nil || errors.Is(err, context.Canceled) {
			continue
		}
		d.noteOutage(err)
		if delays == nil {
			delays = &backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 2, RandomizationFactor: 0.5}
		}
		d.pause(ctx, delays.NextBackOff())
	}
	return d.ended(ctx)
}

func (d *database) noteOutage(err error) {
	d.currentOutage.Store(&err)
	d.warnings.Do(func() { d.log.Warn("streambed: PostgreSQL is unavailable; calls wait for it", "error", err) })
}

func (d *database) pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	case <-d.open.Done():
	}
}
