package main

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A meteredStore measures the writes that carry records or notices, from either transport.
type meteredStore struct {
	homeStore
	meter *meter
}

func (s meteredStore) Append(ctx context.Context, req streambed.AppendRequest) (_ streambed.Cursor, err error) {
	defer s.meter.wrote(s.meter.appends, time.Now(), req.Entries, &err)
	return s.homeStore.Append(ctx, req)
}

func (s meteredStore) Write(ctx context.Context, req streambed.WriteRequest) (_ streambed.WriteResult, err error) {
	defer s.meter.wrote(s.meter.writes, time.Now(), req.Entries, &err)
	return s.homeStore.Write(ctx, req)
}

func (s meteredStore) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) (err error) {
	defer s.meter.wrote(s.meter.stages, time.Now(), effects.Entries, &err)
	return s.homeStore.Stage(ctx, id, task, effects)
}

func (s meteredStore) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (_ protocol.Receipt, err error) {
	defer s.meter.wrote(s.meter.promotions, time.Now(), nil, &err)
	return s.homeStore.Promote(ctx, id, task)
}

func (s meteredStore) BeginAttempt(ctx context.Context, req protocol.AttemptRequest) (_ int64, err error) {
	defer s.meter.wrote(s.meter.attempts, time.Now(), nil, &err)
	return s.homeStore.BeginAttempt(ctx, req)
}

func (s meteredStore) Resolve(ctx context.Context, id streambed.StreamID, verdicts []protocol.Verdict) (err error) {
	defer s.meter.wrote(s.meter.resolves, time.Now(), nil, &err)
	return s.homeStore.Resolve(ctx, id, verdicts)
}

func (m *meter) wrote(seconds prometheus.Observer, began time.Time, entries []streambed.Entry, err *error) {
	defer collectAfter(entries)
	if seconds.Observe(time.Since(began).Seconds()); *err != nil {
		m.writeErrors.WithLabelValues(reasonOf(*err)).Inc()
		return
	}
	bytes := 0
	for i := range entries {
		bytes += len(entries[i].Body)
	}
	m.records.Add(float64(len(entries)))
	m.bytes.Add(float64(bytes))
}

// hugeWriteRecords is where a write's records take about as much memory as the default budget has for all writes.
const hugeWriteRecords = 1 << 17

// collectAfter frees a huge write's memory before the next is let in. Left alone, the heap would grow to hold several.
func collectAfter(entries []streambed.Entry) {
	if len(entries) >= hugeWriteRecords {
		runtime.GC()
	}
}

var writeErrorReasons = []string{"no_space", "damaged", "store_failed", "canceled", "refused"}

func reasonOf(err error) string {
	switch {
	case errors.As(err, new(*streambed.NoSpaceError)):
		return "no_space"
	case isDamage(err):
		return "damaged"
	case errors.Is(err, streambed.ErrStoreFailed):
		return "store_failed"
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "canceled"
	}
	return "refused"
}

// scrapeTimeout bounds the look at unsettled stages.
const scrapeTimeout = 5 * time.Second

var (
	healthyGauge     = gauge("streambed_healthy", "1 while /healthz succeeds.")
	storeBytesGauge  = gauge("streambed_store_bytes", "The size of the store's files.")
	freeBytesGauge   = gauge("streambed_disk_free_bytes", "Free space on the store's disk.")
	diskBytesGauge   = gauge("streambed_disk_size_bytes", "The size of the store's disk.")
	floorBytesGauge  = gauge("streambed_disk_min_free_bytes", "The free space below which new records are refused.")
	stagesGauge      = gauge("streambed_unsettled_stages", "Workflow Tasks that are staged, and neither committed nor dropped.")
	oldestStageGauge = gauge("streambed_oldest_unsettled_stage_seconds", "The age of the oldest of them, or 0.")
)

func gauge(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }

// A storeCollector looks at the store at each scrape. What it cannot learn it leaves out, so that it is not taken for 0.
type storeCollector struct {
	store        protocol.Store
	dir          string
	minFreeBytes int64
}

// Describe sends nothing, which tells Prometheus that the metrics can vary.
func (storeCollector) Describe(chan<- *prometheus.Desc) {}

func (c storeCollector) Collect(metrics chan<- prometheus.Metric) {
	set := func(desc *prometheus.Desc, value float64) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	if c.dir != "" {
		set(storeBytesGauge, float64(dirSize(c.dir)))
		set(floorBytesGauge, float64(c.minFreeBytes))
		if usage, err := vfs.Default.GetDiskUsage(c.dir); err == nil {
			set(freeBytesGauge, float64(usage.AvailBytes))
			set(diskBytesGauge, float64(usage.TotalBytes))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	if probe(ctx, c.store) != nil {
		set(healthyGauge, 0)
		return
	}
	set(healthyGauge, 1)
	var stages int
	var oldest time.Duration
	for info, err := range unsettled(ctx, c.store) {
		if err != nil {
			return
		}
		for _, task := range info.Stages {
			stages, oldest = stages+1, max(oldest, time.Since(task.Staged))
		}
	}
	set(stagesGauge, float64(stages))
	set(oldestStageGauge, oldest.Seconds())
}
