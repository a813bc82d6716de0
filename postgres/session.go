package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// roundTripTimeout is how long a round trip may take before the server is taken for lost.
const roundTripTimeout = 10 * time.Second

const (
	readCommitted = "begin isolation level read committed"
	oneSnapshot   = "begin isolation level repeatable read"
)

// errInDoubt marks a commit that may have landed, with or without a standby having it.
var errInDoubt = errors.New("the outcome of a commit is unknown")

// A session is one use of a connection. It sends statements in batches, a round trip each.
type session struct {
	*database
	conn    *pgx.Conn
	batch   *pgx.Batch
	timeout time.Duration

	// These are set by enter. With replicated, a commit that can be seen may not be durable.
	replicated bool
	finished   int64
	epoch      streambed.Epoch
}

// with runs f on a connection, if the store is attached. Before that, the schema may be absent or of another version.
func (d *database) with(ctx context.Context, f func(*session) error) error {
	if err := d.unattached.Load(); err != nil {
		return *err
	}
	return d.withConnection(ctx, f)
}

// withConnection runs f on a connection, and rolls back what it leaves open.
func (d *database) withConnection(ctx context.Context, f func(*session) error) error {
	x := &session{database: d, timeout: roundTripTimeout}
	bounded, cancel := x.bound(ctx)
	conn, err := d.pool.Acquire(bounded)
	if cancel(); err != nil {
		return explain(err)
	}
	defer conn.Release()
	x.conn = conn.Conn()
	if err = f(x); errors.Is(err, errDatabase) {
		x.disconnect() // It may be to a standby.
		return err
	}
	if d.currentOutage.Load() != nil {
		d.currentOutage.Store(nil)
	}
	if x.batch = nil; x.inTransaction() {
		x.queue("rollback")
		_ = x.flush(ctx) // The pool drops a connection that is not idle.
	}
	return err
}

func (x *session) disconnect() {
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	_ = x.conn.Close(ctx) // Nothing more is wanted of it.
}

func (x *session) inTransaction() bool { return x.batch != nil || x.conn.PgConn().TxStatus() != 'I' }

func (x *session) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, x.timeout)
	stop := context.AfterFunc(x.open, cancel)
	return ctx, func() { stop(); cancel() }
}

type query struct{ *pgx.QueuedQuery }

// queue adds a statement, in which @ is the schema, to the next flush.
func (x *session) queue(statement string, args ...any) query {
	if x.batch == nil {
		x.batch = new(pgx.Batch)
	}
	return query{x.batch.Queue(x.sql(statement), args...)}
}

// into has the flush scan the one row.
func (q query) into(columns ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(columns...) })
}

func (x *session) flush(ctx context.Context) error {
	batch := x.batch
	if x.batch = nil; batch == nil {
		return nil
	}
	ctx, cancel := x.bound(ctx)
	defer cancel()
	return explain(x.conn.SendBatch(ctx, batch).Close())
}

// begin starts a transaction that can commit.
func (x *session) begin(how string) {
	x.queue(how)
	x.enter()
}

func (x *session) enter() {
	sent := time.Now()
	// A process that stops with a stream locked loses it before others' round trips time out.
	x.queue("select *, @.epoch() from @.enter_v2($1)", x.timeout.Milliseconds()*3/4).QueryRow(func(row pgx.Row) error {
		var clock time.Time
		var epoch int64
		if err := row.Scan(&clock, &x.replicated, &x.finished, &epoch); err != nil {
			return err
		}
		x.setClock(clock, sent)
		x.epoch = index.NewEpoch(uint64(epoch))
		if x.lastEpoch.Swap(uint64(x.epoch)) != uint64(x.epoch) {
			// A server that has lost commits uses their transaction ids again.
			x.horizon.Store(0)
		}
		return nil
	})
}

// barrier makes the commit wait for the standbys. The log is replicated in order, so they then have all that was read.
func (x *session) barrier(id streambed.StreamID) { x.queue("select @.barrier($1)", id[:]) }

// confirm returns once all that the transaction has read is durable.
func (x *session) confirm(ctx context.Context, id streambed.StreamID) error {
	if err := x.flush(ctx); err != nil || !x.replicated {
		return err
	}
	x.barrier(id)
	err := x.commit(ctx)
	if err == nil {
		x.horizon.Store(x.finished)
	}
	return err
}

// commit returns nil only if the transaction is on the standbys. Its error matches errInDoubt if it may have landed.
//
// It has a round trip of its own, so that a commit in doubt holds its locks until it is
// settled. And it reads the answer itself: when the wait for the standbys is cancelled, PostgreSQL
// reports success, with a warning that pgx shows only to whoever configured the pool.
func (x *session) commit(ctx context.Context) error {
	if err := x.flush(ctx); err != nil {
		return err
	}
	ctx, cancel := x.bound(ctx)
	defer cancel()
	conn := x.conn.PgConn()
	conn.Frontend().SendQuery(&pgproto3.Query{String: "commit"})
	err := conn.Frontend().Flush()
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = conn.ReceiveMessage(ctx)
		switch message := message.(type) {
		case *pgproto3.ReadyForQuery:
			return nil
		case *pgproto3.CommandComplete:
			if string(message.CommandTag) != "COMMIT" {
				err = errors.New("the transaction was rolled back")
			}
		case *pgproto3.NoticeResponse:
			err = errors.New(message.Message)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		}
	}
	if ctx.Err() != nil {
		// A wait for the standbys outlasts its connection, and enough of them would use up the server's.
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		_ = conn.CancelRequest(ctx) // The server may be what is lost.
	}
	return explain(fmt.Errorf("%w: %w", errInDoubt, err))
}
