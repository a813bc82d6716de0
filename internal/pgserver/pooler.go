//go:build linux

package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// poolerConfig has few server connections, taken in rotation, so that a client's transactions seldom share a session.
const poolerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
max_client_conn = 1000
default_pool_size = 16
server_round_robin = 1
server_login_retry = 1
pool_mode = %s
`

// Pooler starts Debian's PgBouncer in front of the server, with a pool_mode such as "transaction".
// Of the result use only its address, as in [URL], and Query, Log and Remove.
func (s *Server) Pooler(ctx context.Context, mode string) (_ *Server, err error) {
	pooler := &Server{Password: s.Password}
	if err := pooler.makeDir(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, pooler.Remove())
		}
	}()
	port, err := pooler.chooseAddress(ctx)
	if err != nil {
		return nil, err
	}
	serverHost, serverPort, _ := net.SplitHostPort(s.Address)
	owner, err := owner()
	if err = errors.Join(err,
		os.WriteFile(filepath.Join(pooler.dir, "users"), []byte(`"postgres" "`+s.Password+`"`+"\n"), 0o644),
		os.WriteFile(filepath.Join(pooler.dir, "pgbouncer.ini"), fmt.Appendf(nil, poolerConfig, serverHost, serverPort, port, mode), 0o644),
	); err != nil {
		return nil, err
	}
	cmd := exec.Command("/usr/sbin/pgbouncer", "pgbouncer.ini")
	cmd.Dir, cmd.SysProcAttr = pooler.dir, &syscall.SysProcAttr{Credential: owner, Pdeathsig: syscall.SIGQUIT}
	return pooler, pooler.start(ctx, cmd)
}
