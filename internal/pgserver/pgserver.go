//go:build linux

// Package pgserver runs PostgreSQL servers of its own on loopback, for tests and
// benchmarks. It uses Debian's programs, and no cluster or socket of the system's.
package pgserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
)

// A Server is one cluster in a temporary directory.
type Server struct {
	// Address is its host:port, and Password that of the superuser postgres.
	Address, Password string

	dir     string
	process *os.Process
	exited  chan struct{}
}

// URL is the address of the database postgres, on whichever of the servers is the primary.
func URL(servers ...*Server) string {
	var hosts []string
	for _, s := range servers {
		hosts = append(hosts, s.Address)
	}
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", servers[0].Password, strings.Join(hosts, ","))
}

// Start makes a cluster in a temporary directory and starts it. Settings are lines of postgresql.conf.
func Start(ctx context.Context, settings ...string) (*Server, error) {
	return StartIn(ctx, "", settings...)
}

// StartIn is Start in a directory that any user can reach, and which may have a cluster from before.
func StartIn(ctx context.Context, dir string, settings ...string) (*Server, error) {
	s := &Server{Password: rand.Text(), dir: dir}
	return s, s.create(ctx, settings, func() error {
		secret := filepath.Join(s.dir, "password")
		if old, err := os.ReadFile(secret); err == nil {
			s.Password = string(old)
			return nil
		} else if err := os.WriteFile(secret, []byte(s.Password), 0o644); err != nil {
			return err
		}
		return s.run("initdb", "-D", "data", "-U", "postgres", "--auth=scram-sha-256", "--pwfile", secret, "--no-sync", "--no-locale", "-E", "UTF8")
	})
}

// Standby starts a copy of the server that streams from it, under a name for synchronous_standby_names.
func (s *Server) Standby(ctx context.Context, name string) (*Server, error) {
	standby := &Server{Password: s.Password}
	return standby, standby.create(ctx, []string{"cluster_name = " + name}, func() error {
		return standby.run("pg_basebackup", "-D", "data", "-d", URL(s), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	})
}

func (s *Server) create(ctx context.Context, settings []string, fill func() error) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Remove())
		}
	}()
	if err := s.makeDir(); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	port, err := s.chooseAddress(ctx)
	if err != nil {
		return err
	}
	settings = append(settings, "listen_addresses = '127.0.0.1'", "unix_socket_directories = ''",
		// This leaves no shared memory in files behind a server that is killed.
		"dynamic_shared_memory_type = mmap", fmt.Sprint("port = ", port))
	file := filepath.Join(s.dir, "data", "postgresql.conf")
	old, err := os.ReadFile(file)
	if err = errors.Join(err, os.WriteFile(file, fmt.Appendln(old, strings.Join(settings, "\n")), 0o600)); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// makeDir makes a temporary directory if the server has none, and gives the directory to the server's user.
func (s *Server) makeDir() (err error) {
	if s.dir == "" {
		if s.dir, err = os.MkdirTemp("", "streambed-postgres-"); err != nil {
			return err
		}
	}
	owner, err := owner()
	if err != nil || owner == nil {
		return err
	}
	return os.Chown(s.dir, int(owner.Uid), int(owner.Gid))
}

// chooseAddress sets the address to a free port on loopback.
func (s *Server) chooseAddress(ctx context.Context) (port int, _ error) {
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	s.Address = free.Addr().String()
	return free.Addr().(*net.TCPAddr).Port, free.Close()
}

// owner returns who to run as, since PostgreSQL refuses to be root.
func owner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, cmp.Or(uidErr, gidErr)
}

func (s *Server) command(program string, args ...string) (*exec.Cmd, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed: apt-get install postgresql")
	}
	owner, err := owner()
	cmd := exec.Command(filepath.Join(filepath.Dir(found[len(found)-1]), program), args...)
	// It ends with this process, however that does. No PG variable points it elsewhere.
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: owner, Pdeathsig: syscall.SIGQUIT}
	return cmd, err
}

func (s *Server) run(program string, args ...string) error {
	cmd, err := s.command(program, args...)
	if err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}

// Restart starts a server that is not running, and waits until it answers.
func (s *Server) Restart(ctx context.Context) error {
	cmd, err := s.command("postgres", "-D", "data")
	if err != nil {
		return err
	}
	return s.start(ctx, cmd)
}

func (s *Server) start(ctx context.Context, cmd *exec.Cmd) error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	cmd.Stderr = log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Its log says why.
		close(exited)
	}()
	_, err = backoff.Retry(ctx, func() (bool, error) {
		select {
		case <-exited:
			return false, backoff.Permanent(fmt.Errorf("%s exited: %s", cmd.Path, s.Log()))
		default:
			return true, s.Query(ctx, "select")
		}
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

// Query runs statements on a new connection. With columns, it scans one row into them.
func (s *Server) Query(ctx context.Context, sql string, columns ...any) error {
	// It prepares no statement, since the server may be a pooler.
	conn, err := pgx.Connect(ctx, URL(s)+"&default_query_exec_mode=exec")
	if err != nil {
		return err
	}
	if len(columns) > 0 {
		err = conn.QueryRow(ctx, sql).Scan(columns...)
	} else {
		_, err = conn.Exec(ctx, sql)
	}
	return errors.Join(err, conn.Close(ctx))
}
