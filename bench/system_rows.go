package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A rowsSystem is the usual table, with a row for each record. A batch is one statement, and a read is one query.
type rowsSystem struct {
	ctx  context.Context
	url  string
	pool *pgxpool.Pool
}

func openRows(t *trial) (system, error) {
	url, err := t.postgresURL()
	if err != nil {
		return nil, err
	}
	// One for each writer, which was faster than fewer.
	pool, err := pgxpool.New(t.ctx, url+"&pool_max_conns=64")
	if err != nil {
		return nil, err
	}
	t.later(func() error {
		pool.Close()
		return nil
	})
	_, err = pool.Exec(t.ctx, "create table if not exists records (stream integer, position bigint, body bytea not null, primary key (stream, position))")
	return &rowsSystem{t.ctx, url, pool}, err
}

func (s *rowsSystem) writer(stream int) (writer, error) {
	written := 0
	return func(bodies [][]byte) error {
		_, err := s.pool.Exec(s.ctx, "insert into records select $1, $2 + n, body from unnest($3::bytea[]) with ordinality batch (body, n)", stream, written, bodies)
		written += len(bodies)
		return err
	}, nil
}

func (s *rowsSystem) read(stream int, visit func([]byte)) error {
	rows, err := s.pool.Query(s.ctx, "select body from records where stream = $1 order by position", stream)
	if err != nil {
		return err
	}
	for rows.Next() {
		visit(rows.RawValues()[0])
	}
	return rows.Err()
}

func (s *rowsSystem) settle() error { return vacuum(s.ctx, s.url) }

func vacuum(ctx context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "vacuum analyze")
	return errors.Join(err, conn.Close(ctx))
}
