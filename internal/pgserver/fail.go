//go:build linux

package pgserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/procfs"
)

// Quorum are the settings of a primary whose commits wait for either of the standbys a and b.
var Quorum = []string{"synchronous_standby_names = 'ANY 1 (a, b)'", "wal_keep_size = 1GB", "wal_retrieve_retry_interval = 100ms"}

// Await waits until a query gives true.
func (s *Server) Await(ctx context.Context, condition string) error {
	_, err := backoff.Retry(ctx, func() (met bool, err error) {
		if err = s.Query(ctx, "select "+condition, &met); err == nil && !met {
			err = fmt.Errorf("not yet: %s", condition)
		}
		return met, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// Failover promotes the standby that has more of a dead primary's log, and has the other stream from it.
func Failover(ctx context.Context, a, b *Server) (primary *Server, _ error) {
	var received [2]int64
	for i, s := range []*Server{a, b} {
		if err := errors.Join(
			s.Await(ctx, "not exists (select from pg_stat_wal_receiver where status = 'streaming')"),
			s.Query(ctx, "select (pg_last_wal_receive_lsn() - '0/0')::bigint", &received[i]),
		); err != nil {
			return nil, err
		}
	}
	if received[1] > received[0] {
		a, b = b, a
	}
	return a, errors.Join(
		a.Query(ctx, "select pg_promote()"),
		b.Query(ctx, "alter system set primary_conninfo = '"+strings.ReplaceAll(URL(a), "'", "''")+"'"),
		b.Query(ctx, "select pg_reload_conf()"),
	)
}

// Kill ends the server and its children at once, with SIGKILL.
func (s *Server) Kill() error {
	if s.process == nil {
		return nil
	}
	// Stopped, it starts no more children, and the ids of those that end are not reused.
	err := s.process.Signal(syscall.SIGSTOP)
	family, listErr := s.family()
	for _, p := range family {
		if err == nil && p.PID != s.process.Pid {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It may have ended.
		}
	}
	err = errors.Join(listErr, s.process.Kill())
	<-s.exited
	s.process = nil
	return err
}

// family returns the server's process and its children.
func (s *Server) family() (family []procfs.ProcStat, _ error) {
	all, err := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && (stat.PID == s.process.Pid || stat.PPID == s.process.Pid) {
			family = append(family, stat)
		}
	}
	return family, err
}

// CPU returns the processor time of the server's processes that are running.
func (s *Server) CPU() (used time.Duration, _ error) {
	family, err := s.family()
	for _, p := range family {
		used += time.Duration(p.CPUTime() * float64(time.Second))
	}
	return used, err
}

// Stop shuts the server down cleanly.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Remove stops the server and deletes its files.
func (s *Server) Remove() error {
	// Unlike SIGKILL, this frees its shared memory.
	s.end(syscall.SIGQUIT)
	return os.RemoveAll(s.dir)
}

func (s *Server) end(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal) // It may have ended.
		<-s.exited
		s.process = nil
	}
}
