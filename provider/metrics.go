package provider

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
)

// The provider's metrics. docs/deployment.md says what each means.
const (
	commitLatency      = "streambed_commit_latency"
	tasksRefused       = "streambed_tasks_refused"
	appendsRefused     = "streambed_appends_refused"
	stagesUnsettled    = "streambed_stages_unsettled"
	oldestStageSeconds = "streambed_oldest_stage_seconds"
	stagesSettled      = "streambed_stages_settled"
	wakesSent          = "streambed_wakes_sent"
	batchesSent        = "streambed_notify_signals_sent"
	callbacksFailed    = "streambed_callbacks_failed"
	backgroundFailures = "streambed_background_failures"
)

// metrics returns the client's handler, which tags all with its namespace. A test environment has none.
func (l *link) metrics() client.MetricsHandler { return cmp.Or(l.handler, client.MetricsNopHandler) }

func (s server) metrics() client.MetricsHandler {
	for _, l := range s.p.allLinks() {
		if l.namespace == s.namespace && l.conn.Load() == s.conn {
			return l.metrics()
		}
	}
	return client.MetricsNopHandler
}

// metrics returns the handler for what belongs to no namespace: like the logger, the oldest client's.
func (p *Provider) metrics() client.MetricsHandler {
	if links := p.allLinks(); len(links) > 0 {
		return links[0].metrics()
	}
	return client.MetricsNopHandler
}

func count(handler client.MetricsHandler, name, tag, value string) {
	handler.WithTags(map[string]string{tag: value}).Counter(name).Inc(1)
}

// reasonFor sorts the causes of a refused task or append into few enough to be a tag.
func reasonFor(cause error) string {
	switch {
	case errors.Is(cause, ErrWrongStore):
		return "wrong_store"
	case errors.Is(cause, ErrNotDrained):
		return "not_drained"
	case errors.Is(cause, streambed.ErrStreamClosed):
		return "closed"
	case errors.As(cause, new(*streambed.StaleAttemptError)):
		return "stale_attempt"
	case errors.As(cause, new(*streambed.ConflictError)), errors.As(cause, new(*streambed.SequenceError)):
		return "conflict"
	case errors.As(cause, new(*streambed.NoSpaceError)):
		return "no_space"
	case errors.Is(cause, streambed.ErrStoreFailed), errors.Is(cause, streambed.ErrStoreClosed):
		return "store_stopped"
	case errors.Is(cause, context.DeadlineExceeded):
		return "timeout"
	}
	return "other"
}

// A backlog is the unsettled stages that one sweep found in one namespace.
type backlog struct {
	stages int
	oldest time.Duration
}

type backlogs map[string]backlog

func (all backlogs) add(stream *streambed.Info) {
	b := all[stream.Name.Namespace]
	for _, task := range stream.Stages {
		b.stages, b.oldest = b.stages+1, max(b.oldest, time.Since(task.Staged))
	}
	all[stream.Name.Namespace] = b
}

func (all backlogs) report(links []*link) {
	for _, l := range links {
		l.metrics().Gauge(stagesUnsettled).Update(float64(all[l.namespace].stages))
		l.metrics().Gauge(oldestStageSeconds).Update(all[l.namespace].oldest.Seconds())
	}
}
