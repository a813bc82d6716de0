package remote

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

// A service answers the calls of store.proto. It returns the store's own errors, for report to send.
type service struct {
	wire.UnsafeStoreServer
	*Server
}

type empty = emptypb.Empty

// answer runs f on the struct for a request, and returns the message for its result.
func answer[Out proto.Message, Request, Answer any](in proto.Message, f func(Request) (Answer, error)) (out Out, _ error) {
	request, err := wire.DecodeRequest[Request](in)
	if err != nil {
		return out, err
	}
	result, err := f(request)
	if err != nil {
		return out, err
	}
	return wire.Encode[Out](result), nil
}

func perform[Request any](in proto.Message, f func(Request) error) (*empty, error) {
	return answer[*empty](in, func(r Request) (none, error) { return none{}, f(r) })
}

func listed[T any](items []T, err error) (list[T], error) { return list[T]{items}, err }

func (s service) Identify(context.Context, *empty) (*wire.Identity, error) {
	return &wire.Identity{Store: string(s.store.ID())}, nil
}

func (s service) Create(ctx context.Context, in *wire.CreateRequest) (*wire.Info, error) {
	return answer[*wire.Info](in, func(r createRequest) (streambed.Info, error) { return s.store.Create(ctx, r.Name, r.Options) })
}

func (s service) Lookup(ctx context.Context, in *wire.Name) (*wire.Info, error) {
	return answer[*wire.Info](in, func(name streambed.Name) (streambed.Info, error) { return s.store.Lookup(ctx, name) })
}

func (s service) Describe(ctx context.Context, in *wire.StreamRequest) (*wire.Info, error) {
	return answer[*wire.Info](in, func(r streamRequest) (streambed.Info, error) { return s.store.Describe(ctx, r.Stream) })
}

func (s service) DescribeProducer(ctx context.Context, in *wire.ProducerRequest) (*wire.ProducerInfo, error) {
	return answer[*wire.ProducerInfo](in, func(r producerRequest) (streambed.ProducerInfo, error) {
		return s.store.DescribeProducer(ctx, r.Stream, r.Producer)
	})
}

func (s service) Inspect(ctx context.Context, in *wire.InspectRequest) (*wire.Inspection, error) {
	return answer[*wire.Inspection](in, func(r streambed.InspectRequest) (streambed.Inspection, error) { return s.store.Inspect(ctx, r) })
}

func (s service) List(ctx context.Context, in *wire.ListRequest) (*wire.Infos, error) {
	return answer[*wire.Infos](in, func(r streambed.ListRequest) (list[streambed.Info], error) { return listed(s.store.List(ctx, r)) })
}

func (s service) Read(ctx context.Context, in *wire.ReadRequest) (*wire.Page, error) {
	return answer[*wire.Page](in, func(r streambed.ReadRequest) (streambed.Page, error) {
		page, room, err := s.read(ctx, r)
		exchangeOf(ctx).reply.Store(room)
		return page, err
	})
}

func (s service) Write(ctx context.Context, in *wire.WriteRequest) (*wire.WriteResult, error) {
	return answer[*wire.WriteResult](in, func(r streambed.WriteRequest) (streambed.WriteResult, error) { return s.store.Write(ctx, r) })
}

func (s service) Touch(ctx context.Context, in *wire.StreamRequest) (*empty, error) {
	return perform(in, func(r streamRequest) error { return s.store.Touch(ctx, r.Stream) })
}

func (s service) Truncate(ctx context.Context, in *wire.OffsetRequest) (*empty, error) {
	return perform(in, func(r offsetRequest) error { return s.store.Truncate(ctx, r.Stream, r.Offset) })
}

func (s service) CloseStream(ctx context.Context, in *wire.CloseRequest) (*empty, error) {
	return perform(in, func(r closeRequest) error { return s.store.CloseStream(ctx, r.Stream, r.Outcome) })
}

func (s service) Delete(ctx context.Context, in *wire.StreamRequest) (*empty, error) {
	return perform(in, func(r streamRequest) error { return s.store.Delete(ctx, r.Stream) })
}

func (s service) Stage(ctx context.Context, in *wire.StageRequest) (*empty, error) {
	return perform(in, func(r stageRequest) error { return s.store.Stage(ctx, r.Stream, r.Task, r.Effects) })
}

func (s service) Promote(ctx context.Context, in *wire.TaskRequest) (*wire.Receipt, error) {
	return answer[*wire.Receipt](in, func(r taskRequest) (protocol.Receipt, error) { return s.store.Promote(ctx, r.Stream, r.Task) })
}

func (s service) Drop(ctx context.Context, in *wire.TaskRequest) (*empty, error) {
	return perform(in, func(r taskRequest) error { return s.store.Drop(ctx, r.Stream, r.Task) })
}

func (s service) Pending(ctx context.Context, in *wire.StreamRequest) (*wire.PendingList, error) {
	return answer[*wire.PendingList](in, func(r streamRequest) (list[protocol.Pending], error) { return listed(s.store.Pending(ctx, r.Stream)) })
}

func (s service) Look(ctx context.Context, in *wire.LookRequest) (*wire.View, error) {
	return answer[*wire.View](in, func(r protocol.LookRequest) (protocol.View, error) { return s.store.Look(ctx, r) })
}

func (s service) ListCarried(ctx context.Context, in *wire.CarriedRequest) (*wire.CarriedList, error) {
	return answer[*wire.CarriedList](in, func(r protocol.CarriedRequest) (list[protocol.Carried], error) {
		return listed(s.store.ListCarried(ctx, r))
	})
}

func (s service) AwaitRun(ctx context.Context, in *wire.RunRequest) (*wire.RunStatus, error) {
	// A task asks for the status as it stands, and must not be refused for the calls that wait.
	if in.GetRevision() == 0 {
		return answer[*wire.RunStatus](in, func(r protocol.RunRequest) (protocol.RunStatus, error) { return s.store.AwaitRun(ctx, r) })
	}
	return await[*wire.RunStatus](ctx, s, in, s.store.AwaitRun)
}

func (s service) Digests(ctx context.Context, in *wire.OffsetRequest) (*wire.DigestList, error) {
	return answer[*wire.DigestList](in, func(r offsetRequest) (list[uint64], error) { return listed(s.store.Digests(ctx, r.Stream, r.Offset)) })
}

func (s service) Reconcile(ctx context.Context, in *wire.ReconcileRequest) (*empty, error) {
	return perform(in, func(r reconcileRequest) error { return s.store.Reconcile(ctx, r.Stream, r.Generation, r.Outcome) })
}

func (s service) BeginRun(ctx context.Context, in *wire.BeginRunRequest) (*empty, error) {
	return perform(in, func(r beginRunRequest) error { return s.store.BeginRun(ctx, r.Stream, r.Generation, r.Run, r.Replaces) })
}

func (s service) RollBack(ctx context.Context, in *wire.RollBackRequest) (*empty, error) {
	return perform(in, func(r rollBackRequest) error { return s.store.RollBack(ctx, r.Stream, r.Rollback) })
}

func (s service) Runs(ctx context.Context, in *wire.RunsRequest) (*wire.RunList, error) {
	return answer[*wire.RunList](in, func(r runsRequest) (list[protocol.Run], error) {
		return listed(s.store.Runs(ctx, r.Stream, r.From, r.Limit))
	})
}

func (s service) DueForReview(ctx context.Context, in *wire.DueRequest) (*wire.StreamList, error) {
	return answer[*wire.StreamList](in, func(r protocol.DueRequest) (list[streambed.StreamID], error) {
		return listed(s.store.DueForReview(ctx, r))
	})
}

func (s service) Review(ctx context.Context, in *wire.ReviewRequest) (*empty, error) {
	return perform(in, func(r reviewRequest) error { return s.store.Review(ctx, r.Stream, r.Review) })
}

// A verifier is a store that can check itself.
type verifier interface {
	Verify(context.Context) ([]*streambed.CorruptError, error)
}

func (s service) Verify(ctx context.Context, _ *empty) (*wire.Damage, error) {
	store, ok := s.store.(verifier)
	if !ok {
		return nil, fmt.Errorf("streambed: the served store has no Verify: %w", errors.ErrUnsupported)
	}
	var found list[*streambed.CorruptError]
	err := s.lengthy(ctx, func(ctx context.Context) (err error) {
		found.Items, err = store.Verify(ctx)
		return err
	})
	return wire.Encode[*wire.Damage](found), err
}
