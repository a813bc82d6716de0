package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// The server's default limits on one run.
const (
	maxRunSignals = 10_000
	maxRunEvents  = 51_200
	maxRunBytes   = 50 << 20
)

// wakePause is the least time from one wake of a run to the next. It is nothing
// at first and grows without bound as the run nears the server's limits, so that
// a run that never continues as new gets its records later but is not killed for them.
func wakePause(wakes, events int64) time.Duration {
	used := min(max(float64(wakes)/maxRunSignals, float64(events)/maxRunEvents), 0.999)
	return time.Duration(float64(30*time.Second) * used * used / (1 - used))
}

// pump sends a stream's wakes for as long as some run watches it.
func (p *Provider) pump(id streambed.StreamID) *job {
	return p.ensure(p.pumps, id, "waking a workflow", func(j *job) error {
		for {
			info, err := p.store.Describe(p.ctx, id)
			if err != nil || info.Watcher == "" {
				return err
			}
			if err := p.pumpRun(&info, j); !errors.Is(err, streambed.ErrNotWatching) {
				return err
			}
		}
	})
}

// watchStated tells the pump that a task has restated its run's readers.
func (p *Provider) watchStated(id streambed.StreamID, events int64, opened bool) {
	j := p.pump(id)
	p.mu.Lock()
	j.events = events
	p.mu.Unlock()
	flow.Nudge(j.turn)
	// A reader that has just opened does not wait out a pause earned by others.
	if opened {
		flow.Nudge(j.hurry)
	}
}

func (p *Provider) pumpRun(stream *streambed.Info, j *job) error {
	req := streambed.WakeRequest{Stream: stream.ID, Run: stream.Watcher}
	for {
		wake, err := p.nextWake(stream, req, j)
		if err != nil {
			return err
		}
		s, err := p.serverFor(stream.Name.Namespace)
		if err != nil {
			return err
		}
		if err := s.sendWake(p.ctx, stream, wake); err != nil {
			return err
		}
		req.After = wake.Number
		p.mu.Lock()
		events := j.events
		p.mu.Unlock()
		if err := flow.Pause(p.ctx, wakePause(wake.Number, events), j.hurry); err != nil {
			return err
		}
	}
}

// sendWake returns [streambed.ErrNotWatching] if the stream's watcher has closed.
func (s server) sendWake(ctx context.Context, stream *streambed.Info, wake streambed.Wake) error {
	data, _ := json.Marshal(wakeMessage{Version: wakeVersion, Store: s.p.store.ID(), Wake: wake}) // It has no field that can fail.
	return s.tell(ctx, stream, stream.Watcher, &wakeKind, wake.Number, data)
}

// A signalKind is one of the two signals that a run is sent from an outbox.
type signalKind struct{ name, requestPrefix, metric string }

var (
	wakeKind  = signalKind{wakeSignal, "sb", wakesSent}
	batchKind = signalKind{notifySignal, "sbn", batchesSent}
)

// tell sends a numbered signal of JSON. If the run has closed, it ends its watch and returns [streambed.ErrNotWatching].
func (s server) tell(ctx context.Context, stream *streambed.Info, runID string, kind *signalKind, number int64, data []byte) error {
	run := &execution{WorkflowId: stream.Name.ID, RunId: runID}
	err := s.signal(ctx, run, kind.name, fmt.Sprintf("%s-%s-%d", kind.requestPrefix, runID, number), &commonpb.Payloads{Payloads: []*commonpb.Payload{{
		Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}, Data: data,
	}}})
	if err == nil {
		s.metrics().Counter(kind.metric).Inc(1)
	}
	if !isNotFound(err) {
		return err
	}
	// The wrong cluster says NotFound too, and must not end the watch.
	if _, err := s.describe(ctx, run); err != nil {
		return fmt.Errorf("streambed: the run that watches %s: %w", stream.Name, err)
	}
	if err := s.p.store.EndWatch(ctx, stream.ID, runID); err != nil {
		return err
	}
	return streambed.ErrNotWatching
}

// wakeNow puts in the watcher's History, if it has one, a wake for all that is in the stream for it.
func (s server) wakeNow(ctx context.Context, id streambed.StreamID) error {
	info, err := s.p.store.Describe(ctx, id)
	if err != nil || info.Watcher == "" {
		return err
	}
	wake, err := s.p.store.NextWake(ctx, streambed.WakeRequest{Stream: id, Run: info.Watcher, Now: true})
	if err == nil && wake.Number > 0 {
		err = s.sendWake(ctx, &info, wake)
	}
	if errors.Is(err, streambed.ErrNotWatching) {
		return nil
	}
	return err
}
