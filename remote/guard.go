package remote

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote/internal/wire"
)

// levelFor says what a method needs. One that is not listed needs the most.
func levelFor(method string) access.Level {
	switch method {
	case grpc_health_v1.Health_Check_FullMethodName:
		return access.None
	case grpc_health_v1.Health_Watch_FullMethodName, grpc_health_v1.Health_List_FullMethodName,
		wire.Store_Identify_FullMethodName, wire.Store_Lookup_FullMethodName, wire.Store_List_FullMethodName,
		wire.Store_Describe_FullMethodName, wire.Store_DescribeProducer_FullMethodName, wire.Store_Inspect_FullMethodName,
		wire.Store_Read_FullMethodName, wire.Store_Follow_FullMethodName, wire.Store_Digests_FullMethodName, wire.Store_Runs_FullMethodName, wire.Store_ListWork_FullMethodName,
		wire.Store_Listeners_FullMethodName, wire.Store_Subscriptions_FullMethodName:
		return access.Read
	case wire.Store_Deliveries_FullMethodName:
		// It carries only what Follow calls have asked for.
		return access.Read
	case wire.Store_Touch_FullMethodName:
		// Reading a stream counts as using it.
		return access.Read
	case wire.Store_OpenTunnel_FullMethodName, wire.Store_WriteTunnel_FullMethodName:
		// Each call inside a tunnel comes here too.
		return access.Read
	}
	return access.Write
}

// admit judges a call by its headers. An interceptor would run only once a request of any size had been read.
func (s *Server) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	level := s.options.Access.Check(access.Bearer(strings.Join(call.Header[tokenHeader], ",")))
	expected := strings.Join(call.Header[storeHeader], ",")
	var refusal *status.Status
	switch allowed := level >= levelFor(call.FullMethodName); {
	case !allowed && level == access.None:
		refusal = status.New(codes.Unauthenticated, "the server needs a token, and the client has none that it knows")
	case strings.HasPrefix(call.FullMethodName, version1Methods):
		// A client of version 1 does not try again after this code, and reports the message as it is.
		refusal = status.New(codes.InvalidArgument, "this server speaks version 2 of the streambed protocol, and the client version 1; upgrade the client")
	case !allowed:
		refusal = status.New(codes.PermissionDenied, "the token may only read")
	case level > access.None && s.store.ID() == "" && (expected != "" || call.FullMethodName == wire.Store_Identify_FullMethodName):
		// There is no telling yet whether it is the client's store. That is an outage, not a refusal.
		return ctx, status.Error(codes.Unavailable, "the server has not reached its own store yet")
	case level > access.None && expected != "" && expected != string(s.store.ID()):
		refusal = status.Newf(codes.FailedPrecondition, "it serves %s, and the client had dialled %.40q; start it on the directory that it had before", s.store.ID(), expected)
	default:
		return s.newExchange(ctx, call.FullMethodName), nil
	}
	if s.options.Refused != nil {
		s.options.Refused(refusal.Code())
	}
	s.warnings.Do(func() {
		caller, _ := peer.FromContext(ctx)
		s.options.Logger.Warn("streambed: refused a gRPC call", "caller", caller.String(), "code", refusal.Code().String())
	})
	return ctx, refusal.Err()
}

var errStopping = status.Error(codes.Unavailable, "the server is stopping")

// lengthy runs a call that may wait for ever, with a context that ends when the server begins to stop.
func (s *Server) lengthy(ctx context.Context, f func(context.Context) error) error {
	defer s.waiting.Add(-1)
	if n := int(s.waiting.Add(1)); n > s.options.MaxWaiting {
		return &streambed.LimitError{What: "waiting calls on one server", Size: n, Limit: s.options.MaxWaiting}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	err := f(ctx)
	if err != nil && s.serving.Err() != nil {
		return errStopping
	}
	return err
}

// isOutage reports whether err is about the served store and not about the call.
// A client waits for that store to be reopened, and must not take it for its own Close.
func isOutage(err error) bool {
	return errors.Is(err, streambed.ErrStoreClosed) || errors.Is(err, streambed.ErrStoreFailed)
}

// report turns the error of a call into gRPC's.
func report(ctx context.Context, err error) error {
	switch _, isStatus := status.FromError(err); {
	case isStatus:
		return err
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case isOutage(err), errors.Is(err, inflight.ErrBusy):
		return status.Errorf(codes.Unavailable, "the server says: %v", err)
	}
	return wire.EncodeError(err).Status()
}

func reportUnary(ctx context.Context, in any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	out, err := handle(ctx, in)
	return out, report(ctx, err)
}

func reportStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return report(stream.Context(), handle(service, stream))
}
