package fuzz

import (
	"context"
	"errors"
	"fmt"

	"github.com/streambed/streambed"
)

// crashWritten takes numbered writes, whose count is not in its segments as an append's sequence is.
var crashWritten = streambed.Name{ID: "written"}

func crashVersion(writes int64) string { return fmt.Sprintf("%06d", writes) }

// write makes the nth write.
func (l crashLoad) write(ctx context.Context, n int64) (streambed.WriteResult, error) {
	info, err := l.store.Create(ctx, crashWritten, streambed.CreateOptions{})
	if err != nil {
		return streambed.WriteResult{}, err
	}
	req := streambed.WriteRequest{Stream: info.ID, Producer: "w", Attempt: 1, Number: n, Version: crashVersion(n + 1)}
	for i := range int64(crashBatch) {
		req.Entries = append(req.Entries, crashEntry(crashStreams, "w", 1, n*crashBatch+i))
	}
	result, err := l.store.Write(ctx, req)
	if err == nil {
		l.update(func(f *crashFacts) { crashRaise(&f.Writes, n+1) })
	}
	return result, err
}

func (l crashLoad) checkWrites(ctx context.Context) error {
	info, err := l.store.Lookup(ctx, crashWritten)
	if err != nil && !errors.Is(err, streambed.ErrNotFound) {
		return err
	}
	writes, acknowledged := info.End/crashBatch, l.facts().Writes
	if writes < acknowledged || info.End%crashBatch != 0 || (writes > 0 && info.Version != crashVersion(writes)) {
		return fmt.Errorf("after %d acknowledged writes the stream ends at %d, with version %q", acknowledged, info.End, info.Version)
	}
	l.update(func(f *crashFacts) { f.Writes = writes })
	return nil
}

// resumeWrites repeats the last write, and makes the next.
func (l crashLoad) resumeWrites(ctx context.Context) error {
	writes := l.facts().Writes
	for n := max(writes-1, 0); n <= writes; n++ {
		result, err := l.write(ctx, n)
		if err != nil || result.Repeat != (n < writes) || result.Latest.Offset != (n+1)*crashBatch {
			return errors.Join(err, fmt.Errorf("with %d writes on disk, write %d gave %+v", writes, n, result))
		}
	}
	return nil
}
