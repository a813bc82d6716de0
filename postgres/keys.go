package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/move"
)

// rawKeys is a stopped store's keys and values.
//
// It is one connection, whose locks keep stores out. If that is cut, every call fails.
type rawKeys struct{ x *session }

// OpenKeys is for 'streambed migrate', and other programs have no need of it. It connects as [Open] does,
// but fails if the server is away, and admits a store that is being moved. It returns [ErrInUse] if any process has the store open.
// Its one connection holds a lock throughout, so url must be direct, and [Options.DirectURL] is not used.
func OpenKeys(ctx context.Context, url string, options Options) (_ move.Keys, err error) {
	pool, err := connect(ctx, url, &options)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	d, err := newDatabase(pool, options)
	if err != nil {
		return nil, err
	}
	k, err := d.openKeys(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", d, err)
	}
	return k, nil
}

func (d *database) openKeys(ctx context.Context, options Options) (*rawKeys, error) {
	if err := d.requireSessions(ctx); err != nil {
		return nil, err
	}
	x, err := d.detach(ctx)
	if err != nil {
		return nil, err
	}
	k := &rawKeys{x}
	if err := k.lockExclusive(ctx, options); err != nil {
		x.disconnect()
		return nil, err
	}
	return k, nil
}

func (k *rawKeys) lockExclusive(ctx context.Context, options Options) error {
	x := k.x
	// A store that has just closed may not have lost its lock yet.
	x.queue("select set_config('lock_timeout', '2s', true)")
	x.queue("select pg_advisory_lock($1)", x.lock(lockInUse))
	err := x.flush(ctx)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "55P03" {
		return fmt.Errorf("%w; stop every worker and server that has it open", ErrInUse)
	} else if err != nil {
		return err
	}
	// The other side's work goes on between statements, and the last one reads every key.
	x.timeout = 24 * time.Hour
	if err := x.upgrade(ctx, options); err != nil {
		return err
	}
	return k.commit(ctx)
}

// commit also begins the next transaction. Its lock holds off a process that has lost only its listening connection.
func (k *rawKeys) commit(ctx context.Context) error {
	k.x.barrier(streambed.StreamID{})
	if err := k.x.commit(ctx); err != nil {
		return err
	}
	k.x.begin(readCommitted)
	mark, err := k.x.view(ctx).Get(index.MoveKey())
	if mark == nil && err == nil {
		k.x.queue("lock table @.streams in exclusive mode")
		err = k.x.flush(ctx)
	}
	return err
}

// String says where the store is, with no user or password.
func (k *rawKeys) String() string { return k.x.String() }

// View runs f on the keys.
func (k *rawKeys) View(ctx context.Context, f func(index.View) error) error { return f(k.x.view(ctx)) }

// Apply makes writes atomically and durably.
func (k *rawKeys) Apply(ctx context.Context, writes []index.Write) error {
	k.x.apply(writes)
	return k.commit(ctx)
}

// Mark sets the value of [index.MoveKey] durably, or removes it if that is nil.
//
// While it is set the table streams has another name, so that every call of a process that missed the move fails.
func (k *rawKeys) Mark(ctx context.Context, mark []byte) error {
	x := k.x
	if mark != nil {
		x.queue("alter table if exists @.streams rename to streams_closed")
		return k.Apply(ctx, []index.Write{{Key: index.MoveKey(), Value: mark}})
	}
	x.queue("delete from @.streams_closed")
	x.queue("insert into @.streams_closed (stream, stamp) select stream, uuid_send(gen_random_uuid()) from @.entries group by stream")
	x.queue("alter table @.streams_closed rename to streams")
	return k.Apply(ctx, []index.Write{{Key: index.MoveKey()}})
}

// Close lets stores open again.
func (k *rawKeys) Close() error {
	k.x.queue("select pg_advisory_unlock_all()")
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	_ = k.x.flush(ctx) // Hanging up unlocks too, a moment later.
	k.x.disconnect()
	return nil
}
