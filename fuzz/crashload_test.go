package fuzz

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// A crashLoad is a store's users. Each method takes one step from where the ledger stands, and records it once acknowledged.
type crashLoad struct {
	*crashLedger
	store *engine.Store
}

func (l crashLoad) create(ctx context.Context) error {
	l.update(func(f *crashFacts) { f.Store = l.store.ID() })
	for i := range crashStreams {
		info, err := l.store.Create(ctx, crashName(i), streambed.CreateOptions{})
		if err != nil {
			return err
		}
		l.update(func(f *crashFacts) { f.Streams[i].ID = info.ID })
	}
	return nil
}

// append, if impatient, first gives up on a copy of the request.
func (l crashLoad) append(ctx context.Context, stream, p int, impatient bool) error {
	s := l.facts().Streams[stream]
	req := crashAppend(stream, s.ID, p, s.Steps[p])
	if impatient {
		brief, cancel := context.WithCancel(ctx)
		go func() { runtime.Gosched(); cancel() }()
		if _, err := l.store.Append(brief, req); err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
	}
	cursor, err := l.store.Append(ctx, req)
	if err != nil {
		return err
	}
	l.update(func(f *crashFacts) { f.Streams[stream].Steps[p]++ })
	if impatient {
		return nil // The cursor of a repeat can be early, if its records are truncated.
	}
	return l.landed(stream, cursor.Offset-crashBatch, cursor.Offset, req.Producer, req.Attempt, req.Sequence)
}

func (l crashLoad) task(ctx context.Context, stream int) error {
	s := l.facts().Streams[stream]
	n := s.Settled
	task, effects := crashTask(stream, n)
	l.ask(stream, effects.Truncate)
	if err := l.store.Stage(ctx, s.ID, task, effects); err != nil {
		return err
	}
	l.update(func(f *crashFacts) { f.Streams[stream].Staged = n + 1 })
	var receipt protocol.Receipt
	var err error
	if crashDropped(n) {
		err = l.store.Drop(ctx, s.ID, task)
	} else {
		receipt, err = l.store.Promote(ctx, s.ID, task)
	}
	if err != nil {
		return err
	}
	l.update(func(f *crashFacts) { f.Streams[stream].Settled = n + 1 })
	return l.landed(stream, receipt.From, receipt.To, "", 1, crashPromoted(n)*crashTaskRecords)
}

func (l crashLoad) truncate(ctx context.Context, stream int, keep int64) error {
	s := l.facts().Streams[stream]
	base := max(s.End-keep, 0)
	l.ask(stream, base)
	err := l.store.Truncate(ctx, s.ID, base)
	if err == nil {
		l.update(func(f *crashFacts) { crashRaise(&f.Streams[stream].Base, base) })
	}
	return err
}

// pass creates the next passing stream, and deletes or erases all before it.
func (l crashLoad) pass(ctx context.Context) error {
	f := l.facts()
	if _, err := l.store.Create(ctx, crashPassing(f.Created), streambed.CreateOptions{}); err != nil {
		return err
	}
	l.update(func(f *crashFacts) { f.Created++ })
	for n := f.Deleted; n < f.Created; n++ {
		info, err := l.store.Lookup(ctx, crashPassing(n))
		if err == nil && n%crashEraseEvery == 1 {
			_, err = l.store.Erase(ctx, streambed.EraseRequest{ID: info.Name.ID})
		} else if err == nil {
			err = l.store.Delete(ctx, info.ID)
		}
		if err != nil && !errors.Is(err, streambed.ErrNotFound) {
			return err
		}
		l.update(func(f *crashFacts) { f.Deleted++ })
	}
	return nil
}

func (l crashLoad) read(ctx context.Context, stream int, start streambed.Start) error {
	page, err := l.store.Read(ctx, streambed.ReadRequest{Stream: l.facts().Streams[stream].ID, Start: start})
	if err != nil {
		return err
	}
	return l.saw(stream, page)
}

func (l crashLoad) follow(ctx context.Context, stream int) error {
	req := streambed.ReadRequest{Stream: l.facts().Streams[stream].ID, Start: streambed.Beginning().SkipTruncated()}
	for page, err := range l.store.Follow(ctx, req) {
		if err == nil {
			err = l.saw(stream, page)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("an open stream has ended")
}

// run has every user at work at once, each writer for so many steps. A reader reads whenever it is sent a channel, and closes it.
func (l crashLoad) run(ctx context.Context, seed uint64, steps int, nudges <-chan chan struct{}) error {
	if err := l.create(ctx); err != nil {
		return err
	}
	readCtx, stopReading := context.WithCancel(ctx)
	var writers, readers errgroup.Group
	var users uint64
	repeat := func(steps int, step func(*rand.Rand) error) {
		users++
		random := rand.New(rand.NewPCG(seed, users))
		writers.Go(func() (err error) {
			for i := 0; i < steps && err == nil; i++ {
				err = step(random)
			}
			return err
		})
	}
	untilStopped := func(read func() error) {
		readers.Go(func() error {
			if err := read(); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		})
	}
	for stream := range crashStreams {
		for p := range crashProducers {
			repeat(steps, func(r *rand.Rand) error { return l.append(ctx, stream, p, r.IntN(4) == 0) })
		}
		repeat(steps/2, func(*rand.Rand) error { return l.task(ctx, stream) })
		repeat(steps/2, func(r *rand.Rand) error {
			return errors.Join(l.truncate(ctx, stream, 10+r.Int64N(100)), l.read(ctx, stream, streambed.Last(r.Int64N(30))), l.store.Tidy(ctx))
		})
		untilStopped(func() error { return l.follow(readCtx, stream) })
	}
	repeat(steps/3, func(*rand.Rand) error { return l.pass(ctx) })
	repeat(steps/3, func(*rand.Rand) error { return decodeError(l.write(ctx, l.facts().Writes)) })
	repeat(steps/3, func(*rand.Rand) error { return l.writeTopics(ctx) })
	untilStopped(func() (err error) {
		for n := 0; err == nil; n++ {
			select {
			case done := <-nudges:
				err = l.read(readCtx, n%crashStreams, streambed.Last(2))
				close(done)
			case <-readCtx.Done():
				return nil
			}
		}
		return err
	})
	err := writers.Wait()
	stopReading()
	return errors.Join(err, readers.Wait())
}
