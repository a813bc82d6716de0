package postgres

import (
	"context"
	_ "embed" // For the schema.
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/internal/move"
)

//go:embed schema1.sql
var schema1 string

//go:embed schema2.sql
var schema2 string

// migrations take the schema from each version to the next. One that is released is never changed.
var migrations = []string{schema1, schema2}

// planned keeps a function on its indexes. A plan made while a table was small would otherwise read all of it for ever.
const planned = `set search_path from current set plan_cache_mode = force_generic_plan set jit = off
	set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set enable_hashjoin = off set enable_mergejoin = off`

// These name advisory locks. Each process that has the store open shares lockInUse.
const (
	lockSchema = "schema"
	lockInUse  = "in use"
	lockName   = "name "
)

func (d *database) lock(name string) int64 {
	return int64(xxhash.Sum64String(d.schema + "\x00" + name))
}

// schemaVersion returns 0 if the schema has no store.
func (x *session) schemaVersion(ctx context.Context) (version int, _ error) {
	var exists bool
	// Not to_regclass, whose cache can be older than a lock that was waited for.
	x.queue("select exists (select from pg_tables where schemaname = $1 and tablename = 'version')", x.schema).into(&exists)
	if err := x.flush(ctx); err != nil || !exists {
		return 0, err
	}
	x.queue("select max(version) from @.version").into(&version)
	err := x.flush(ctx)
	if err == nil && version > len(migrations) {
		err = fmt.Errorf("%w: it has version %d and this release reads %d; upgrade streambed", ErrFormat, version, len(migrations))
	}
	return version, err
}

// upgrade begins a transaction, in which it brings the schema to the newest version.
func (x *session) upgrade(ctx context.Context, options Options) error {
	var exists bool
	x.queue(readCommitted)
	x.queue("select pg_advisory_xact_lock($1)", x.lock(lockSchema))
	x.queue("select exists (select from pg_namespace where nspname = $1)", x.schema).into(&exists)
	version, err := x.schemaVersion(ctx)
	switch {
	case err != nil:
		return err
	case version == 0 && options.MustExist:
		return ErrNoStore
	case version > 0 && version < len(migrations) && options.NoUpgrade:
		return fmt.Errorf("%w: it has version %d and this release needs %d; start a worker or a server of this release to upgrade it, which stops those of the older one",
			ErrFormat, version, len(migrations))
	}
	for ; version < len(migrations); version++ {
		// Creating it takes a privilege that a user who was given the schema may lack.
		script := fmt.Sprintf("set local search_path = %s, pg_temp;\n%s;\ninsert into version values (%d)",
			x.quoted, strings.ReplaceAll(migrations[version], ":planned", planned), version+1)
		if !exists {
			script, exists = "create schema "+x.quoted+";"+script, true
		}
		if _, err := x.conn.Exec(ctx, script, pgx.QueryExecModeSimpleProtocol); err != nil {
			return explain(err)
		}
	}
	x.enter()
	return nil
}

// prepare makes or upgrades the store, and returns its identity.
func (x *session) prepare(ctx context.Context, options Options) (streambed.StoreID, error) {
	if err := x.upgrade(ctx, options); err != nil {
		return "", err
	}
	var free, syncs bool
	x.queue("select pg_try_advisory_xact_lock_shared($1), current_setting('fsync') = 'on'", x.lock(lockInUse)).into(&free, &syncs)
	id, err := move.Identify(x.view(ctx))
	switch {
	case err != nil:
		return "", err
	case !free:
		return "", fmt.Errorf("%w by 'streambed migrate'", ErrInUse)
	case !syncs:
		x.log.Warn("streambed: PostgreSQL runs with fsync off, so a power cut can lose what was acknowledged")
	}
	if id == nil {
		id = core.NewStoreID()
		x.apply([]index.Write{{Key: index.IdentityKey(), Value: id}})
	}
	x.barrier(streambed.StreamID{})
	return streambed.StoreID(id), x.commit(ctx)
}
