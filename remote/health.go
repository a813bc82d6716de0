package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	probeEvery   = time.Second
	probeTimeout = 5 * time.Second
)

// registerHealth adds the standard health service, and returns the loop that keeps it true.
func (s *Server) registerHealth() (watch func()) {
	h := healthService{health.NewServer(), s}
	// Check needs no token, so it must not read a request, which may be as large as an append.
	// As a stream it need not, and it answers for the whole server whatever service was named.
	service := healthpb.Health_ServiceDesc
	service.Methods = slices.DeleteFunc(slices.Clone(service.Methods), func(m grpc.MethodDesc) bool { return m.MethodName == "Check" })
	service.Streams = append(slices.Clip(service.Streams), grpc.StreamDesc{StreamName: "Check", ServerStreams: true, Handler: h.check})
	s.grpc.RegisterService(&service, h)
	h.probe()
	return func() {
		defer h.Shutdown()
		for ticks := time.Tick(probeEvery); ; h.probe() {
			select {
			case <-ticks:
			case <-s.serving.Done():
				return
			}
		}
	}
}

type healthService struct {
	*health.Server
	of *Server
}

// probe asks for a stream that cannot exist, which a store that works does not find.
func (h healthService) probe() {
	ctx, cancel := context.WithTimeout(h.of.serving, probeTimeout)
	defer cancel()
	state := healthpb.HealthCheckResponse_NOT_SERVING
	if _, err := h.of.store.Describe(ctx, streambed.StreamID{}); errors.Is(err, streambed.ErrNotFound) {
		state = healthpb.HealthCheckResponse_SERVING
	}
	h.SetServingStatus("", state)
	h.SetServingStatus(wire.Store_ServiceDesc.ServiceName, state)
}

func (h healthService) check(_ any, stream grpc.ServerStream) error {
	state, err := h.Check(stream.Context(), new(healthpb.HealthCheckRequest))
	if err != nil {
		return err
	}
	return stream.SendMsg(state)
}

// Watch ends when the server stops.
func (h healthService) Watch(in *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	return h.of.lengthy(stream.Context(), func(ctx context.Context) error { return h.Server.Watch(in, healthWatch{stream, ctx}) })
}

type healthWatch struct {
	healthpb.Health_WatchServer
	ctx context.Context
}

func (w healthWatch) Context() context.Context { return w.ctx }
