package remote

import (
	"context"
	"slices"

	"google.golang.org/grpc"
)

// A registrar registers services so that every message passes through an [exchange].
//
// gRPC reads a unary request whole before any code of ours can make it wait. So each
// unary method is registered as a stream, which is the same on the wire, and the
// interceptors are applied here, where the two can still be told apart.
type registrar struct{ *Server }

func (r registrar) RegisterService(generated *grpc.ServiceDesc, implementation any) {
	service := *generated
	service.Methods, service.Streams = nil, nil
	for _, method := range generated.Methods {
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: r.budgeted(r.unaryHandler(method))})
	}
	for _, stream := range generated.Streams {
		stream.Handler = r.budgeted(r.streamHandler(generated.ServiceName, stream))
		service.Streams = append(service.Streams, stream)
	}
	r.grpc.RegisterService(&service, implementation)
}

func (r registrar) unaryHandler(method grpc.MethodDesc) grpc.StreamHandler {
	intercept := grpc.UnaryServerInterceptor(reportUnary)
	for _, outer := range slices.Backward(r.options.UnaryInterceptors) {
		inner := intercept
		intercept = func(ctx context.Context, in any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			return outer(ctx, in, info, func(ctx context.Context, in any) (any, error) { return inner(ctx, in, info, handle) })
		}
	}
	return func(implementation any, stream grpc.ServerStream) error {
		out, err := method.Handler(implementation, stream.Context(), stream.RecvMsg, intercept)
		// The answer may wait for room, and must hold none meanwhile.
		exchangeOf(stream.Context()).request.Swap(nil).Release()
		if err != nil {
			return err
		}
		return stream.SendMsg(out)
	}
}

func (r registrar) streamHandler(service string, method grpc.StreamDesc) grpc.StreamHandler {
	info := &grpc.StreamServerInfo{FullMethod: "/" + service + "/" + method.StreamName, IsClientStream: method.ClientStreams, IsServerStream: method.ServerStreams}
	handle := method.Handler
	for _, intercept := range slices.Backward(append(slices.Clone(r.options.StreamInterceptors), reportStream)) {
		inner := handle
		handle = func(implementation any, stream grpc.ServerStream) error {
			return intercept(implementation, stream, info, inner)
		}
	}
	return handle
}
