package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
)

// An owner asks Temporal about one kind of owner of streams.
type owner interface {
	// look finds the owner that a name means, or returns the server's NotFound. With
	// no Run that is the newest. The hint, if any, is a later run of the same chain.
	look(ctx context.Context, name streambed.Name, hint string) (sighting, error)
	// await returns once an owner that was seen open may have closed.
	await(ctx context.Context, live sighting) error
}

// A sighting is what Temporal said of an owner.
type sighting struct {
	// name is that of its stream.
	name streambed.Name
	home streambed.StoreID
	// outcome is empty while it is open, and run is then its live workflow run, if it has one.
	outcome streambed.Outcome
	run     string
	// past says that its id has been reused, so a stream that is closed knows the outcome better.
	past bool
	// unseen says that the owner itself was not found.
	unseen bool
}

func (s server) owner(name streambed.Name) owner {
	switch name.Owner {
	case streambed.OwnerActivity:
		return activityOwner{s}
	case streambed.OwnerWorkflowActivity:
		return workflowActivityOwner{s}
	default:
		return workflowOwner{s}
	}
}

// reconcile gives a stream to its owner if it awaited one, and closes or reopens it
// to match. It updates stream, which was described before the call.
func (s server) reconcile(ctx context.Context, stream *streambed.Info) (sighting, error) {
	store := s.p.store
	for {
		seen, err := s.owner(stream.Name).look(ctx, stream.Name, stream.Run)
		if err == nil {
			err = s.p.checkHome(seen.home, stream.Name.ID)
		}
		switch {
		case err != nil:
			return seen, err
		case stream.Name.Run == "":
			err = s.adopt(ctx, stream.ID, seen.name)
		case seen.outcome == stream.Closed || (seen.past && stream.Closed != ""):
			return seen, nil
		case seen.unseen && (stream.Cluster == "" || stream.Cluster != s.describeNamespace(ctx).id):
			return seen, fmt.Errorf("%w: this cluster has another workflow under the id of %s, and no sign of that one", streambed.ErrNotFound, stream.Name)
		default:
			err = store.Reconcile(ctx, stream.ID, stream.Generation, seen.outcome)
		}
		done := err == nil && stream.Name.Run != ""
		if errors.Is(err, streambed.ErrEarlierStage) {
			err = s.settle(ctx, stream.ID, "")
		}
		if err != nil && !errors.Is(err, streambed.ErrMoved) {
			return seen, err
		}
		now, err := store.Describe(ctx, stream.ID)
		if err != nil {
			return seen, err
		}
		if *stream = now; done {
			return seen, nil
		}
	}
}

func (s server) adopt(ctx context.Context, early streambed.StreamID, name streambed.Name) error {
	if _, err := s.create(ctx, name); err != nil {
		return err
	}
	info, err := s.p.store.Describe(ctx, early)
	if err == nil && info.Name.Run == "" {
		err = fmt.Errorf("%w: %s started with another stream than the one that awaited it", streambed.ErrNotFound, name)
	}
	return err
}

// create returns the stream of an owner that has just been seen in this cluster.
func (s server) create(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return s.p.store.Create(ctx, name, streambed.CreateOptions{Cluster: s.describeNamespace(ctx).id})
}

// namespaceLife is how long a namespace's description is kept.
const namespaceLife = time.Minute

type namespaceInfo struct {
	// id differs between clusters that use the same name. It is empty if the server would not say.
	id        string
	retention time.Duration
	asked     time.Time
}

// describeNamespace never fails, since tasks wait on it: with no answer, streams are just not deleted.
func (s server) describeNamespace(ctx context.Context) namespaceInfo {
	info, ok := s.p.namespaces.Get(s.namespaceKey)
	if s.conn == nil || (ok && time.Since(info.asked) < namespaceLife) {
		return info
	}
	return s.askNamespace(ctx)
}

func (s server) askNamespace(ctx context.Context) namespaceInfo {
	bounded, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	resp, err := call(bounded, callTimeout, s.service.DescribeNamespace, &workflowservice.DescribeNamespaceRequest{Namespace: s.namespace})
	info := namespaceInfo{resp.GetNamespaceInfo().GetId(), resp.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(), time.Now()}
	if ctx.Err() != nil {
		return info
	} else if err != nil {
		s.p.logger().Warn("streambed: cannot describe the namespace, so its streams are not being deleted", "Namespace", s.namespace, "Error", err)
	}
	s.p.namespaces.Add(s.namespaceKey, info)
	return info
}
