package main

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/protocol"
)

// secondsBuckets run from 100 µs, a sync on a fast disk, to 26 s.
var secondsBuckets = prometheus.ExponentialBuckets(0.0001, 4, 10)

// A meter holds a server's metrics. No label takes its value from a caller.
type meter struct {
	registry *prometheus.Registry

	requests       *prometheus.CounterVec
	requestSeconds *prometheus.HistogramVec
	followers      *prometheus.GaugeVec

	appends, writes, stages, promotions, attempts, resolves prometheus.Observer
	writeErrors                                             *prometheus.CounterVec
	records, bytes                                          prometheus.Counter
}

func newMeter(store protocol.Store, dir string, minFreeBytes int64) *meter {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), storeCollector{store, dir, minFreeBytes})
	with := promauto.With(registry)
	writeSeconds := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "streambed_write_seconds", Help: "Time for a write to the store, with its sync.", Buckets: secondsBuckets,
	}, []string{"op"})
	m := &meter{
		registry: registry,
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "streambed_requests_total", Help: "Requests that have ended.",
		}, []string{"transport", "method", "code"}),
		requestSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "streambed_request_seconds", Help: "Time for a request that does not wait for records.", Buckets: secondsBuckets,
		}, []string{"transport", "method"}),
		followers: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "streambed_followers", Help: "Follow calls, long polls and SSE responses under way.",
		}, []string{"transport"}),
		appends: writeSeconds.WithLabelValues("append"), writes: writeSeconds.WithLabelValues("write"),
		stages: writeSeconds.WithLabelValues("stage"), promotions: writeSeconds.WithLabelValues("promote"),
		attempts: writeSeconds.WithLabelValues("attempt"), resolves: writeSeconds.WithLabelValues("resolve"),
		writeErrors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "streambed_write_errors_total", Help: "Writes that were refused or failed.",
		}, []string{"reason"}),
		records: with.NewCounter(prometheus.CounterOpts{
			Name: "streambed_received_records_total", Help: "Records in writes that were acknowledged, repeats included.",
		}),
		bytes: with.NewCounter(prometheus.CounterOpts{Name: "streambed_received_bytes_total", Help: "The bodies of those records."}),
	}
	// A series that is there from the start shows its first increase.
	for _, reason := range writeErrorReasons {
		m.writeErrors.WithLabelValues(reason)
	}
	m.followers.WithLabelValues("grpc")
	m.followers.WithLabelValues("http")
	return m
}

func (m *meter) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// A pace says how a request's time is spent.
type pace int

const (
	prompt pace = iota
	following
	// lengthy is a wait for something other than records, or work on the whole store.
	lengthy
)

// request measures a request from now until ended is called.
func (m *meter) request(transport, method string, pace pace) (ended func(code string)) {
	began := time.Now()
	if pace == following {
		m.followers.WithLabelValues(transport).Inc()
	}
	return func(code string) {
		m.requests.WithLabelValues(transport, method, code).Inc()
		switch pace {
		case prompt:
			m.requestSeconds.WithLabelValues(transport, method).Observe(time.Since(began).Seconds())
		case following:
			m.followers.WithLabelValues(transport).Dec()
		}
	}
}

// grpcPaces has the calls that are not prompt. A client's appends are all one call.
var grpcPaces = map[string]pace{"Follow": following, "Deliveries": lengthy, "Append": lengthy, "AwaitRun": lengthy, "Listeners": lengthy, "Verify": lengthy, "Backup": lengthy, "Watch": lengthy}

// call measures a gRPC call. Only a method that the server has gets this far.
func (m *meter) call(fullMethod string, handle func() error) error {
	method := path.Base(fullMethod)
	ended := m.request("grpc", method, grpcPaces[method])
	err := handle()
	ended(status.Code(err).String())
	return err
}

// refused counts a gRPC call that was not let in. Its method is whatever the caller says, so that is no label.
func (m *meter) refused(code codes.Code) {
	m.requests.WithLabelValues("grpc", "refused", code.String()).Inc()
}

func (m *meter) unary(ctx context.Context, in any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (out any, err error) {
	err = m.call(info.FullMethod, func() error {
		out, err = handle(ctx, in)
		return err
	})
	return out, err
}

func (m *meter) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return m.call(info.FullMethod, func() error { return handle(service, stream) })
}

var httpMethods = []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodPost, http.MethodDelete, http.MethodOptions}

func (m *meter) http(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		method, pace := r.Method, prompt
		if !slices.Contains(httpMethods, method) {
			method = "other"
		} else if method == http.MethodGet && r.URL.Query().Get("live") != "" {
			method, pace = "live", following
		}
		recorder, ended := &statusRecorder{ResponseWriter: w}, m.request("http", method, pace)
		defer func() { ended(strconv.Itoa(cmp.Or(recorder.status, http.StatusOK))) }()
		next.ServeHTTP(recorder, r)
	})
}

// A statusRecorder unwraps, as promhttp's does not, so that package web can still set deadlines.
type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
