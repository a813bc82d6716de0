package provider

import (
	"cmp"
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/temporal"
)

type channelClient struct {
	p   *Provider
	via client.Client
}

// A foundChannel has an owner that was just seen running, if it has one.
type foundChannel struct {
	channel.Address
	client *temporal.Client
	codec  *codec
}

func (c channelClient) find(ctx context.Context, ref *ChannelRef) (f foundChannel, err error) {
	if f.client, err = (Stream{p: c.p, via: c.via}).findClient(); err != nil {
		return f, err
	}
	f.Namespace, f.Name = f.client.Namespace, ref.Name
	if f.Owner, err = ref.owner(); err == nil {
		err = f.Validate()
	}
	if err == nil && f.Linked() {
		err = c.findOwner(ctx, &f)
	}
	f.codec = newCodec(ctx, f.client, ownerName(f.Namespace, f.Owner))
	return f, err
}

func (c channelClient) findOwner(ctx context.Context, f *foundChannel) error {
	name := ownerName(f.Namespace, f.Owner)
	owner, err := c.p.owners.Status(ctx, f.client, name)
	switch run := cmp.Or(owner.Run, owner.Name.Run); {
	case temporal.IsNotFound(err):
		return fmt.Errorf("%w: there is no %s to own channel %q", streambed.ErrNotFound, name, f.Name)
	case err != nil:
		return err
	case owner.Outcome != "":
		return fmt.Errorf("%w: %s, the owner of channel %q, is %s", streambed.ErrNotFound, name, f.Name, owner.Outcome)
	case cmp.Or(f.Owner.Run, run) != run:
		return fmt.Errorf("%w: run %.80q is not the current one of %s, the owner of channel %q", streambed.ErrNotFound, f.Owner.Run, name, f.Name)
	default:
		f.Owner.Run, f.Chain, f.Cluster = run, owner.Name.Run, c.p.owners.Cluster(ctx, f.client)
		return c.p.process.CheckStore(ctx, owner.Store, name.ID)
	}
}

func (c channelClient) Notify(ctx context.Context, req NotifyRequest) (int, error) {
	f, err := c.find(ctx, &req.Channel)
	if err == nil && len(req.Metadata) > 0 && c.via == nil {
		err = f.client.CheckDefault()
	}
	if err != nil {
		return 0, err
	}
	n := channel.Notification{Counter: req.Counter, Position: req.Position, Metadata: map[string]channel.Payload{}}
	for key, value := range req.Metadata {
		entry, err := f.codec.encodeWhole(f.Name, value)
		if err != nil {
			return 0, fmt.Errorf("streambed: encoding the metadata %.80q: %w", key, err)
		}
		n.Metadata[key] = channel.Payload{Metadata: unpack(entry.Metadata), Data: entry.Body}
	}
	return c.p.hub.Notify(ctx, f.Address, n)
}

func (c channelClient) Poll(ctx context.Context, req PollRequest) (all []Notification, _ error) {
	f, err := c.find(ctx, &req.Channel)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.p.process.Context, func() { cancel(context.Cause(c.p.process.Context)) })()
	found, err := c.p.hub.Poll(ctx, f.Address, channel.PollOptions{After: req.After, Wait: req.Wait, Limit: req.Limit})
	if err != nil {
		return nil, cmp.Or(context.Cause(c.p.process.Context), err)
	}
	for i := range found {
		all = append(all, notification(&found[i], f.codec))
	}
	return all, nil
}

func (c channelClient) Describe(ctx context.Context, ref ChannelRef) (ChannelInfo, error) {
	f, err := c.find(ctx, &ref)
	var d channel.Info
	if err == nil {
		d, err = c.p.hub.Describe(ctx, f.Address)
	}
	if err != nil {
		return ChannelInfo{}, err
	}
	return ChannelInfo{d.Name, d.Linked, d.Owner, d.Listeners, optional(d.Latest, f.codec), d.Retained}, nil
}

func optional(n *channel.Notification, c *codec) *Notification {
	if n == nil {
		return nil
	}
	return new(notification(n, c))
}

func (c channelClient) RegisterListener(ctx context.Context, req RegisterListenerRequest) (string, error) {
	f, err := c.find(ctx, &req.Channel)
	if err = cmp.Or(err, c.p.options.allowed.Check(req.URL)); err != nil {
		return "", err
	}
	callback := channel.Callback{URL: req.URL, Header: req.Header, RequestID: req.RequestID}
	if callback.Encode, err = c.callbackEncoder(ctx, &f); err != nil {
		return "", err
	}
	id, log, err := c.p.hub.Register(ctx, f.Address, callback)
	if err == nil {
		c.p.callbacks.Ensure(log)
	}
	return id, err
}

func (c channelClient) UnregisterListener(ctx context.Context, ref ChannelRef, id string) error {
	f, err := c.find(ctx, &ref)
	if err != nil {
		return err
	}
	return c.p.hub.Unregister(ctx, f.Address, id)
}

func (c channelClient) DescribeRun(ctx context.Context, workflowID, runID string) (all []ChannelSubscription, _ error) {
	o, runID, err := c.findRun(ctx, workflowID, runID)
	if err != nil {
		return nil, err
	}
	described, err := c.p.hub.DescribeRun(ctx, &o.info, runID)
	for _, s := range described {
		var pending *Notification
		if n := s.Pending; n != nil {
			pending = optional(n, newCodec(ctx, o.client, ownerName(n.Namespace, n.Owner)))
		}
		all = append(all, ChannelSubscription{s.Channel, s.Linked, s.Event, s.Accepted, s.Scheduled, pending, s.Listeners, s.Retained, s.Notified})
	}
	return all, err
}

// findRun returns a workflow's stream, with every task that the server has accepted, and the id of the run.
func (c channelClient) findRun(ctx context.Context, workflowID, runID string) (*opened, string, error) {
	stream := c.p.Workflow(workflowID).Run(runID).Via(c.via)
	o, err := stream.open(ctx, lifecycle.ToLook)
	switch {
	case err != nil || runID != "":
		return o, runID, err
	case o.info.Name.Run == "":
		return nil, "", fmt.Errorf("%w: there is no %s", streambed.ErrNotFound, o.info.Name)
	}
	owner, err := c.p.owners.Status(ctx, o.client, o.info.Name)
	return o, owner.Run, err
}
