package delivery

import (
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// listLag is how far the server's list of workflows may be behind. A run that it lacks after that has been deleted.
const listLag = 10 * time.Minute

// tellIfErased takes the error that ends a delivery, and tells the run if its stream has been erased. Nothing else would ever wake it.
func (d *Deliverer) tellIfErased(id streambed.StreamID, err error) error {
	if stranded, ok := errors.AsType[*protocol.StrandedError](err); ok {
		return d.tellErased(id, stranded)
	}
	return err
}

// tellErased leaves the stream in the store's list of unfinished work until the run has been told, or is gone.
func (d *Deliverer) tellErased(id streambed.StreamID, stranded *protocol.StrandedError) error {
	ctx := d.Context
	s, err := d.Clients.ServerIn(stranded.Namespace)
	if err != nil {
		return err
	}
	s = s.With(temporal.Delivery)
	workflow, err := s.WorkflowOf(ctx, stranded.Run)
	switch {
	case err != nil:
		return err
	case workflow != "":
		err := s.SendErased(ctx, temporal.Run{Workflow: workflow, ID: stranded.Run}, d.Store.ID())
		if err != nil && !temporal.IsNotFound(err) {
			return err
		}
	case time.Since(stranded.ErasedAt) < listLag, stranded.Cluster != "" && s.DescribeNamespace(ctx).ID != stranded.Cluster:
		return nil
	}
	return d.Store.CloseStream(ctx, id, streambed.Ended)
}
