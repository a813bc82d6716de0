package devserver

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
)

// A Restorable is a server that keeps its state in a database on disk, so that it can be taken back in time.
// Its address stays the same throughout.
type Restorable struct {
	Server
	// dir holds the database and its journal.
	dir     string
	running *Server
	start   func(context.Context) (*Server, error)
}

// StartRestorable is [Start] for a server whose database is in dir, which must exist.
func StartRestorable(ctx context.Context, dir string, progress io.Writer, settings ...string) (*Restorable, error) {
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	at := database{file: filepath.Join(dir, "temporal.db"), address: free.Addr().String()}
	if err := free.Close(); err != nil {
		return nil, err
	}
	r := &Restorable{dir: dir, start: func(ctx context.Context) (*Server, error) { return start(ctx, progress, at, settings) }}
	if r.running, err = r.start(ctx); err != nil {
		return nil, err
	}
	r.Server = Server{Address: r.running.Address, Namespace: r.running.Namespace, Stop: r.stop}
	return r, nil
}

// Backup stops the server, copies its database to an empty directory, and starts it again.
func (r *Restorable) Backup(ctx context.Context, to string) error {
	return r.whileStopped(ctx, func() error { return os.CopyFS(to, os.DirFS(r.dir)) })
}

// Restore stops the server, puts a backup in place of its database, and starts it again.
func (r *Restorable) Restore(ctx context.Context, from string) error {
	return r.whileStopped(ctx, func() error { return errors.Join(os.RemoveAll(r.dir), os.CopyFS(r.dir, os.DirFS(from))) })
}

func (r *Restorable) whileStopped(ctx context.Context, change func() error) (err error) {
	if err := r.stop(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	r.running, err = r.start(ctx)
	return err
}

func (r *Restorable) stop() error {
	running := r.running
	if running == nil {
		return nil
	}
	r.running = nil
	return running.Stop()
}

// A database says where a server keeps its state, and listens. With the zero one that is in memory, and on any port.
type database struct{ file, address string }
