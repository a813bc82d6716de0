package main

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// providerLabels are the tags that become labels. The SDK adds others, which say nothing about the provider.
var providerLabels = []string{"namespace", "kind", "reason", "outcome", "work"}

const providerHelp = "A metric of the provider; see docs/deployment.md."

// A providerMetrics is a [client.MetricsHandler] that puts the provider's metrics in a registry. It leaves out the SDK's own.
type providerMetrics struct {
	registry *prometheus.Registry
	// vectors has each metric that has been registered, by name.
	vectors *sync.Map
	labels  prometheus.Labels
}

func (m *meter) providerHandler() client.MetricsHandler {
	return providerMetrics{m.registry, new(sync.Map), prometheus.Labels{}}
}

func (m providerMetrics) WithTags(tags map[string]string) client.MetricsHandler {
	m.labels = maps.Clone(m.labels)
	for _, label := range providerLabels {
		if value, ok := tags[label]; ok {
			m.labels[label] = value
		}
	}
	return m
}

func (m providerMetrics) Counter(name string) client.MetricsCounter {
	counter, ok := series(m, name, func(labels []string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: providerHelp}, labels)
	})
	if !ok {
		return client.MetricsNopHandler.Counter(name)
	}
	return providerCounter{counter}
}

func (m providerMetrics) Gauge(name string) client.MetricsGauge {
	gauge, ok := series(m, name, func(labels []string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: providerHelp}, labels)
	})
	if !ok {
		return client.MetricsNopHandler.Gauge(name)
	}
	return providerGauge{gauge}
}

func (m providerMetrics) Timer(name string) client.MetricsTimer {
	histogram, ok := series(m, name, func(labels []string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name + "_seconds", Help: providerHelp, Buckets: secondsBuckets}, labels)
	})
	if !ok {
		return client.MetricsNopHandler.Timer(name)
	}
	return providerTimer{histogram}
}

// A vector is a metric with labels, whose series are of type S.
type vector[S any] interface {
	prometheus.Collector
	GetMetricWith(prometheus.Labels) (S, error)
}

// series returns a metric's series for the handler's labels, unless the metric is not exported. Its first use registers the metric.
func series[S any, V vector[S]](m providerMetrics, name string, newVector func(labels []string) V) (found S, exported bool) {
	if !strings.HasPrefix(name, "streambed_") {
		return found, false
	}
	stored, known := m.vectors.Load(name)
	if !known {
		made := newVector(slices.Collect(maps.Keys(m.labels)))
		if stored, known = m.vectors.LoadOrStore(name, made); !known && m.registry.Register(made) != nil {
			return found, false
		}
	}
	found, err := stored.(V).GetMetricWith(m.labels)
	return found, err == nil
}

type (
	providerCounter struct{ counter prometheus.Counter }
	providerGauge   struct{ gauge prometheus.Gauge }
	providerTimer   struct{ histogram prometheus.Observer }
)

func (c providerCounter) Inc(n int64)          { c.counter.Add(float64(n)) }
func (g providerGauge) Update(value float64)   { g.gauge.Set(value) }
func (t providerTimer) Record(d time.Duration) { t.histogram.Observe(d.Seconds()) }
