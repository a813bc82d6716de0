package segmentfile

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// These bytes and names are those of docs/format.md, and every later release must read them.
func TestTheStoredFormat(t *testing.T) {
	const streamDir = "store/segments/ab000000000000000000000000000001"
	dir, id := Dir{Disk: vfs.NewMem(), Store: "store"}, streambed.StreamID{0: 0xab, 15: 1}
	require.NoError(t, dir.Disk.MkdirAll(streamDir, 0o700))
	file, err := dir.Disk.Create(streamDir+"/000000000000012c-fedcba9876543210", vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	_, err = file.Write([]byte("firstsecond"))
	require.NoError(t, errors.Join(err, file.Close()))

	value, err := hex.DecodeString("80" + "000000000000012c" + "fedcba9876543210" + "00000005" + "00000006")
	require.NoError(t, err)
	p, ok := ParsePointer(value)
	require.True(t, ok)
	require.Equal(t, value, p.Encode())
	reader := Reader{Dir: dir}
	defer reader.Close()
	segment, err := reader.Read(id, p, nil)
	require.NoError(t, err)
	require.Equal(t, "second", string(segment))

	ids, err := dir.Streams()
	require.NoError(t, err)
	require.Equal(t, []streambed.StreamID{id}, ids)
	names, _, err := dir.Files(id)
	require.NoError(t, err)
	require.Equal(t, []Name{p.File}, names)
	require.EqualValues(t, 300, p.File.FirstEnd)
}

// outOfDescriptors can open files, but has no descriptor left for a directory.
type outOfDescriptors struct{ vfs.FS }

func (outOfDescriptors) OpenDir(path string) (vfs.File, error) {
	return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.EMFILE}
}

func TestRunningOutOfDescriptorsIsNoFailedSync(t *testing.T) {
	dir, file := Dir{Disk: outOfDescriptors{vfs.NewMem()}, Store: "store"}, NewFile(1)
	_, err := dir.Append(streambed.StreamID{1}, &file, [][]byte{[]byte("segment")})
	require.ErrorIs(t, err, syscall.EMFILE)
	require.NotErrorIs(t, err, ErrSync, "that would stop the store")
}
