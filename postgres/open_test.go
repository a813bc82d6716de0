//go:build postgres

package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
)

func openTogether(t *testing.T, url string) (ids []streambed.StoreID) {
	ids = make([]streambed.StoreID, 12)
	var all errgroup.Group
	for i := range ids {
		all.Go(func() error {
			s, err := Open(t.Context(), url, Options{})
			if err != nil {
				return err
			}
			ids[i] = s.ID()
			return s.Close()
		})
	}
	require.NoError(t, all.Wait())
	return slices.Compact(ids)
}

// It is not parallel, since it changes the migrations.
func TestManyMakeAndUpgradeTheSchemaTogether(t *testing.T) {
	url := newURL(server)
	made := openTogether(t, url)
	require.Len(t, made, 1)

	released := migrations
	defer func() { migrations = released }()
	migrations = append(slices.Clip(released), "create table added (stream bytea)")
	require.Equal(t, made, openTogether(t, url))

	migrations = released
	_, err := Open(t.Context(), url, Options{})
	require.ErrorIs(t, err, ErrFormat)
	require.ErrorContains(t, err, "upgrade streambed")
}

func TestEveryTableIsKeyedByStreamFirst(t *testing.T) {
	t.Parallel()
	s := open(t, newURL(server))
	var firsts []string
	require.NoError(t, s.pool.QueryRow(t.Context(), `select array_agg(relname || '.' || attname order by relname)
		from pg_index join pg_class c on c.oid = indrelid join pg_attribute on attrelid = indrelid and attnum = indkey[0]
		where indisunique and relnamespace = $1::text::regnamespace`, s.quoted).Scan(&firsts))
	require.Equal(t, []string{"entries.stream", "listings.stream", "streams.stream", "version.version"}, firsts)
}

func TestAUsersPool(t *testing.T) {
	t.Parallel()
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		t.Run(mode.String(), func(t *testing.T) {
			config, err := pgxpool.ParseConfig(pgserver.URL(server) + "&pool_max_conns=1")
			require.NoError(t, err)
			config.ConnConfig.DefaultQueryExecMode = mode
			pool, err := pgxpool.NewWithConfig(t.Context(), config)
			require.NoError(t, err)
			defer pool.Close()
			options := Options{Schema: `a "B"; $1 @ ` + mode.String()}
			for i := range int64(2) {
				s, err := New(t.Context(), pool, options)
				require.NoError(t, err)
				id := create(t, s, "s")
				put(t, s, id, i, fmt.Sprint(i))
				require.Equal(t, []string{"0", "1"}[:i+1], bodies(t, s, id))
				require.NoError(t, s.Close())
			}
			var setting string
			require.NoError(t, pool.QueryRow(t.Context(), "show synchronous_commit").Scan(&setting))
			require.Equal(t, "off", setting, "the pool is open, and as it was")
		})
	}
}

func TestAUserWhoOwnsOnlyTheSchema(t *testing.T) {
	t.Parallel()
	require.NoError(t, server.Query(t.Context(), "create role tenant login password 'pw'; create schema given authorization tenant"))
	s := open(t, "postgres://tenant:pw@"+server.Address+"/postgres?sslmode=disable&schema=given")
	id := create(t, s, "s")
	put(t, s, id, 0, "a")
	require.Equal(t, []string{"a"}, bodies(t, s, id))
}

func TestOpenRefusesAndKeepsPasswordsOut(t *testing.T) {
	t.Parallel()
	at := server.Address + "/postgres?sslmode=disable"
	host, port, _ := strings.Cut(server.Address, ":")
	for url, want := range map[string]string{
		"postgres://postgres:hunter2@" + at:                                     "password authentication failed",
		"postgres://postgres@" + at + "&password=hunter2":                       "password authentication failed",
		"postgres://postgres:hunter2/x@" + at:                                   "percent-encode",
		"postgres://postgres:hunter2%zz@" + at:                                  "percent-encode",
		"postgres://postgres:12/hunter2@" + at:                                  "percent-encode",
		"postgres://postgres:hunter2@" + at + "&connect_timeout=soon":           "connect_timeout",
		"postgres://postgres@" + at + "&password=hunter2&pool_max_conns=0":      "pool_max_conns",
		"host=" + host + " port=" + port + " password='a hunter2' sslmode=some": "sslmode",
		pgserver.URL(server) + "&schema=" + strings.Repeat("s", 64):             "63 bytes",
		pgserver.URL(server) + "&schema=absent":                                 "holds no store",
	} {
		_, err := Open(t.Context(), url, Options{MustExist: true})
		require.ErrorContains(t, err, want, url)
		require.NotContains(t, err.Error(), "hunter2")
		require.NotContains(t, err.Error(), server.Password)
	}
}

func TestTimesAreTheServers(t *testing.T) {
	t.Parallel()
	s := open(t, newURL(server))
	id := create(t, s, "s")
	for i, wrong := range []time.Duration{time.Hour, -time.Hour} {
		// As if this host's clock had been set. The next transaction tells.
		s.skew.Add(int64(wrong))
		_, err := s.Pending(t.Context(), id)
		require.NoError(t, err)
		put(t, s, id, int64(i), "a")
		page, err := s.Read(t.Context(), streambed.ReadRequest{Stream: id, Start: streambed.Last(1)})
		require.NoError(t, err)
		require.WithinDuration(t, time.Now(), page.Records[0].Time, wait)
		require.WithinDuration(t, time.Now(), s.now(), wait)
	}
}

func TestKeysTooLongForAnIndex(t *testing.T) {
	t.Parallel()
	s := open(t, newURL(server))
	long := strings.Repeat("x", maxKeyBytes-12)
	var want []string
	for i := range 300 {
		want = append(want, fmt.Sprintf("%s%s%03d", long, strings.Repeat("y", i%30), i))
		create(t, s, want[i])
	}
	slices.Sort(want)
	var got []string
	for req := (streambed.ListRequest{Limit: 70, Prefix: &streambed.Name{ID: long}}); ; {
		infos, err := s.List(t.Context(), req)
		require.NoError(t, err)
		if len(infos) == 0 {
			break
		}
		for _, info := range infos {
			got, req.After = append(got, info.Name.ID), &info.Name
		}
	}
	require.True(t, slices.Equal(want, got), "every name is listed once, in order")
	verify(t, s)
}

func TestADamagedStreamIsReportedAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	s := open(t, url)
	id := create(t, s, "s")
	put(t, s, id, 0, "a")
	_, err := s.pool.Exec(t.Context(), s.sql("update @.entries set value = 'rot'"))
	require.NoError(t, err)
	s = open(t, url)
	_, err = s.Describe(t.Context(), id)
	require.ErrorAs(t, err, new(*streambed.CorruptError))
	found, err := s.Verify(t.Context())
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.NoError(t, s.Delete(t.Context(), id))
	verify(t, s)
	require.NotEqual(t, id, create(t, s, "s"))
}
