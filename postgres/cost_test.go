//go:build postgres

package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
)

// BenchmarkServerCosts gives the figures of docs/postgres.md. An operation is one record of 110 bytes on each of 500 streams.
func BenchmarkServerCosts(b *testing.B) {
	const streams = 500
	for _, kind := range []string{"append", "followed", "alternating", "poll"} {
		b.Run(kind, func(b *testing.B) {
			url := newURL(server)
			stores := []*Store{open(b, url), open(b, url)}
			var ids []streambed.StreamID
			var seen []<-chan string
			for i := range streams {
				if ids = append(ids, create(b, stores[0], fmt.Sprint(i))); kind == "followed" || kind == "poll" {
					seen = append(seen, follow(b, stores[1], ids[i]))
				}
			}
			spent := func() (micros, wal float64) {
				cpu, err := server.CPU()
				require.NoError(b, err)
				require.NoError(b, stores[0].pool.QueryRow(b.Context(), "select pg_current_wal_insert_lsn() - '0/0'").Scan(&wal))
				return float64(cpu.Microseconds()), wal
			}
			cpu, wal := spent()
			for n := int64(0); b.Loop(); n++ {
				if kind == "poll" {
					require.NoError(b, stores[1].with(b.Context(), stores[1].poll))
					continue
				}
				s := stores[0]
				if kind == "alternating" {
					s = stores[n%2]
				}
				var all errgroup.Group
				for _, id := range ids {
					all.Go(func() error { return second(s.Append(b.Context(), request(id, n, strings.Repeat("x", 110)))) })
				}
				require.NoError(b, all.Wait())
				for _, one := range seen {
					<-one
				}
			}
			cpuAfter, walAfter := spent()
			b.ReportMetric((cpuAfter-cpu)/float64(b.N*streams), "server-µs/stream")
			b.ReportMetric((walAfter-wal)/float64(b.N*streams), "WAL-B/stream")
		})
	}
}
