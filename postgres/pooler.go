package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// probeTimeout is how long a notification may take to arrive before the pooler is taken to have dropped it.
const probeTimeout = 3 * time.Second

// usePooler sets the store up for a pool on which each transaction may be in another session.
//
// The store's settings and locks all end with their transaction, but for those of the
// listening connection. That leaves prepared statements as the only state of a session.
func (s *Store) usePooler(ctx context.Context, options Options) error {
	direct, err := connect(ctx, options.DirectURL, &options)
	if err != nil {
		return fmt.Errorf("the direct URL: %w", err)
	}
	s.direct = direct
	s.ownPools = append(s.ownPools, direct)

	config := s.pool.Config()
	if mode := config.ConnConfig.DefaultQueryExecMode; mode != pgx.QueryExecModeCacheStatement && mode != pgx.QueryExecModeDescribeExec {
		return nil
	}
	// This mode sends each statement with its arguments, and keeps the binary format.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	unprepared, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	s.pool = unprepared
	s.ownPools = append(s.ownPools, unprepared)
	return nil
}

// requireSessions returns [ErrPooler] unless a connection of the direct pool keeps its session between transactions.
func (d *database) requireSessions(ctx context.Context) error {
	if proxied, err := d.isProxied(ctx); err != nil || !proxied {
		return err
	}
	// No query says which mode a pooler is in. But only in session mode does a notification reach an idle client.
	listener, err := d.detach(ctx)
	if err != nil {
		return err
	}
	defer listener.disconnect()
	ctx, cancel := listener.bound(ctx)
	defer cancel()
	channel := pgx.Identifier{"streambed probe " + rand.Text()}.Sanitize()
	if _, err := listener.conn.Exec(ctx, "listen "+channel, pgx.QueryExecModeSimpleProtocol); err != nil {
		return explain(err)
	}
	if _, err := d.direct.Exec(ctx, "begin; set local synchronous_commit = off; notify "+channel+"; commit", pgx.QueryExecModeSimpleProtocol); err != nil {
		return explain(err)
	}
	waiting, stop := context.WithTimeout(ctx, probeTimeout)
	defer stop()
	_, err = listener.conn.WaitForNotification(waiting)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return ErrPooler
	}
	return explain(err)
}

// isProxied reports whether the direct pool's peer gave a process id other than the server's, as a pooler does.
func (d *database) isProxied(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTripTimeout)
	defer cancel()
	conn, err := d.direct.Acquire(ctx)
	if err != nil {
		return false, explain(err)
	}
	defer conn.Release()
	var pid uint32
	err = conn.QueryRow(ctx, "select pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	return pid != conn.Conn().PgConn().PID(), explain(err)
}
