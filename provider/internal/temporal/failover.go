package temporal

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"google.golang.org/grpc/codes"

	"github.com/streambed/streambed"
)

// IsOutage reports whether a call's error is one that a restart or a failover of the server causes.
func IsOutage(err error) bool {
	return serviceerror.ToStatus(err).Code() == codes.Unavailable || errors.As(err, new(*serviceerror.NamespaceNotActive))
}

// IsWithheld reports whether a call's error says that the server never answers this client such a call.
func IsWithheld(err error) bool {
	code := serviceerror.ToStatus(err).Code()
	return code == codes.PermissionDenied || code == codes.Unimplemented
}

// AskToRestate causes a task in which a run tells the store again of its readers and channels.
// The server takes one such signal for each occasion. A run that has closed needs none.
func (s Server) AskToRestate(ctx context.Context, run Run, store streambed.StoreID, occasion string) error {
	return IgnoreNotFound(s.signal(ctx, run, store, BindSignal, "streambed-restate-"+run.ID+"-"+occasion, nil))
}

// LastTaskTime returns when a run's last task completed, in Unix microseconds. It is 0 if that is not on History's last page.
func (s Server) LastTaskTime(ctx context.Context, run Run) (int64, error) {
	read := 0
	for event, err := range s.HistoryBackward(ctx, run) {
		if event.GetWorkflowTaskCompletedEventAttributes() != nil {
			return event.GetEventTime().AsTime().UnixMicro(), nil
		}
		read++
		if err != nil || read == historyPage {
			return 0, err
		}
	}
	return 0, nil
}
