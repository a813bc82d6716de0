package catalog

import (
	"context"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Erasable yields the streams that a valid request selects, and then the channels.
func Erasable(ctx context.Context, store Lister, req streambed.EraseRequest) iter.Seq2[streambed.Info, error] {
	return func(yield func(streambed.Info, error) bool) {
		for _, channels := range []bool{false, true} {
			starts, err := erasableStarts(ctx, store, req, channels)
			if err != nil {
				yield(streambed.Info{}, err)
				return
			}
			for _, start := range starts {
				for info, err := range List(ctx, store, streambed.ListRequest{Prefix: &start, Channels: channels}) {
					// An id sorts before the longer ones that start with it.
					if err == nil && req.Prefix == "" && info.Name.ID != start.ID {
						break
					}
					if !yield(info, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

// erasableStarts returns the owner, namespace and id, or prefix of ids, of each part of the list that a request selects.
func erasableStarts(ctx context.Context, store Lister, req streambed.EraseRequest, channels bool) (starts []streambed.Name, _ error) {
	named := streambed.Name{Owner: req.Owner, Namespace: req.Namespace, ID: req.ID}
	switch {
	case req.Owner == streambed.OwnerWorkflow:
		return []streambed.Name{named, {Owner: streambed.OwnerWorkflowActivity, Namespace: req.Namespace, ID: req.ID}}, nil
	case req.Owner != streambed.OwnerNone, req.Prefix == "" && !channels:
		return []streambed.Name{named}, nil
	}
	// A standalone stream that has no namespace can have a channel in each, which has the stream's id in its name.
	ofStandalone := protocol.StreamChannelPrefix + req.ID + req.Prefix
	groups, err := Groups(ctx, store, channels)
	for _, group := range groups {
		if channels && group.Owner == streambed.OwnerNone && req.Namespace == "" {
			group.ID = ofStandalone
			starts = append(starts, group)
		}
		if req.Prefix != "" && (req.Namespace == "" || req.Namespace == group.Namespace) {
			group.ID = req.Prefix
			starts = append(starts, group)
		}
	}
	return starts, err
}
