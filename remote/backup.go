package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	chunkBytes = 256 << 10
	// partialDir holds a backup's files until they have all come.
	partialDir = "partial"
)

// A backuper is a store that can copy itself to a directory.
type backuper interface {
	Backup(ctx context.Context, dir string) error
}

// Backup sends the copy to the client, so that no caller names a path on the server.
func (s service) Backup(_ *empty, stream grpc.ServerStreamingServer[wire.BackupChunk]) error {
	store, ok := s.store.(backuper)
	if !ok {
		return fmt.Errorf("streambed: the served store has no Backup: %w", errors.ErrUnsupported)
	}
	return s.lengthy(stream.Context(), func(ctx context.Context) (err error) {
		select {
		case s.backup <- struct{}{}:
			defer func() { <-s.backup }()
		case <-ctx.Done():
			return ctx.Err()
		}
		dir, err := os.MkdirTemp(s.options.ScratchDir, "streambed-backup-")
		if err != nil {
			return fmt.Errorf("on the server: %w", err)
		}
		defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
		if err := store.Backup(ctx, dir); err != nil {
			return fmt.Errorf("on the server: %w", err)
		}
		files := os.DirFS(dir)
		return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return sendFile(ctx, stream, files, path)
		})
	})
}

func sendFile(ctx context.Context, stream grpc.ServerStreamingServer[wire.BackupChunk], files fs.FS, path string) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for ; ctx.Err() == nil; path = "" {
		data := make([]byte, chunkBytes)
		n, err := file.Read(data)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if sendErr := stream.Send(&wire.BackupChunk{Path: path, Data: data[:n]}); sendErr != nil || errors.Is(err, io.EOF) {
			return sendErr
		}
	}
	return ctx.Err()
}

// Backup fetches a copy of the served store into dir, on this machine, which must
// be empty or absent. It needs a token that may write, and starts again after an
// outage. If the store has no Backup the error is [errors.ErrUnsupported].
func (c *Client) Backup(ctx context.Context, dir string) error {
	if err := c.backup(ctx, dir); err != nil {
		return fmt.Errorf("backing up to %s: %w", dir, err)
	}
	return nil
}

func (c *Client) backup(ctx context.Context, dir string) error {
	if dir == "" {
		return fmt.Errorf("%w: name a directory for the copy", streambed.ErrInvalid)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if held, err := os.ReadDir(dir); err != nil {
		return err
	} else if len(held) > 0 {
		return fmt.Errorf("%w: the directory holds %q; name an empty or new one", fs.ErrExist, held[0].Name())
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	partial := filepath.Join(dir, partialDir)
	err := c.retry(ctx, func(wait grpc.CallOption) error {
		if err := cmp.Or(os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err != nil {
			return err
		}
		return c.fetch(ctx, partial, wait)
	})
	if err == nil {
		err = moveUp(partial, dir)
	}
	return cmp.Or(err, os.RemoveAll(partial))
}

func (c *Client) fetch(ctx context.Context, dir string, wait grpc.CallOption) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.rpc.Backup(ctx, new(empty), wait)
	if err != nil {
		return orCut(err)
	}
	for chunk, err := stream.Recv(); !errors.Is(err, io.EOF); {
		if err != nil {
			return err
		}
		chunk, err = receiveFile(stream, dir, chunk)
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return cmp.Or(err, syncPath(path)) })
}

// receiveFile writes the file that chunk starts, and returns what Recv gave after it.
func receiveFile(stream grpc.ServerStreamingClient[wire.BackupChunk], dir string, chunk *wire.BackupChunk) (*wire.BackupChunk, error) {
	local, err := filepath.Localize(chunk.GetPath())
	if err != nil {
		return nil, fmt.Errorf("the server sent the path %.200q: %w", chunk.GetPath(), err)
	}
	path := filepath.Join(dir, local)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	for more := true; more; more = err == nil && chunk.GetPath() == "" {
		if _, err = file.Write(chunk.GetData()); err == nil {
			chunk, err = stream.Recv()
		}
	}
	return chunk, cmp.Or(file.Close(), err)
}

// moveUp moves directories before files, since a store takes the file at its top to mean that the rest is whole.
func moveUp(partial, dir string) error {
	entries, err := os.ReadDir(partial)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(b.Type(), a.Type()) })
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name()
		err = cmp.Or(os.Rename(filepath.Join(partial, name), filepath.Join(dir, name)), syncPath(dir))
	}
	return cmp.Or(err, syncPath(filepath.Join(dir, "..")))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
